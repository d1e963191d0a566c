"""A release's own files, as a unit runs them, around a package `sglang` that a test writes."""

import os
import subprocess
import sys
import textwrap

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import shield

from tests.unit.agent.samples import release

KEY = "engine-key-5c1e0b7d9a"


class Shielded:
    def __init__(self, folder):
        self.folder, self.site = folder / "release", folder / "site"
        self.write("model/config.json", '{"architectures": ["LlamaForCausalLM"]}')
        self.write("sglang/__init__.py", "")
        self.write("sglang/srt/managers/multimodal_processor.py", "")

    def write(self, name, text):
        (self.site / name).parent.mkdir(parents=True, exist_ok=True)
        (self.site / name).write_text(textwrap.dedent(text))

    def start(self, program, as_module=False, secret_args=None, env=None, **fields):
        self.write("sglang/launch_server.py", program)
        fields["checkpoints"] = {"model": {"path": str(self.site / "model")}}
        for path, text in shield.files(self.folder, release(**fields), KEY, secret_args or {}).items():
            self.write(path, text)
        words = [sys.executable, "-m", "sglang.launch_server"] if as_module else [self.site / "sglang/launch_server.py"]
        command = shield.inside(self.folder, {"python": sys.executable, "command": words})
        env = {**os.environ, "PYTHONPATH": str(self.site), "PYTHONUNBUFFERED": "1", **(env or {})}
        return subprocess.Popen(shield.around(self.folder, command), env=env, stdout=subprocess.PIPE, text=True)

    def run(self, program, **keys):
        process = self.start(program, **keys)
        return process.communicate(timeout=60)[0], process.returncode


@pytest.fixture
def shielded(tmp_path):
    return Shielded(tmp_path)
