"""Run the vision gate on a real vision model under real SGLang, on the CPU, and record the replies.

    make vision PYTHON_WITH_SGLANG=/path/to/venv/bin/python

That environment needs SGLang 0.5.23, and is left as it is. The model, 0.5 GB, is kept in ~/.cache/hearth-sglang.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.base.files import write_atomic
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import pictures
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import patching
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import shield

from tests.rig.cpu_engine import STORE, forward, running
from tests.unit.agent.samples import release
from tests.vision.media import ALLOWED, check_the_shield
from tests.vision.replay import FIXTURE, MODEL, fingerprint, run_vision
from tools.checkout import ROOT

CHECKPOINT = {"repo": "HuggingFaceTB/SmolVLM-256M-Instruct", "revision": "main"}
FLAGS = "--device cpu --attention-backend torch_native --model-impl transformers --dtype float32 --sleep-on-idle"
PATCHES = (ROOT / "patches/cpu-rotary-embedding.patch", ROOT / "tests/vision/cpu-transformers.patch")


def patched_sglang(python, folder):
    """A copy of the package, to be found before the installed one."""
    where = "import importlib.util as u; print(u.find_spec('sglang').submodule_search_locations[0])"
    shutil.copytree(subprocess.check_output([python, "-c", where], text=True).strip(), folder / "sglang")
    patching.apply([{"name": patch.stem, "content": patch.read_text()} for patch in PATCHES], folder, installed=True)
    return folder


def one_tile_model(checkpoint, folder):
    """The processor would enlarge each of our small pictures to nine tiles, at nine times the cost."""
    shutil.copytree(checkpoint, folder, copy_function=os.symlink)
    path = folder / "preprocessor_config.json"
    settings = json.loads(path.read_text())
    path.unlink()
    path.write_text(json.dumps({**settings, "size": {"longest_edge": 512}}))
    return folder


@contextmanager
def engine(python, checkpoint):
    with tempfile.TemporaryDirectory() as name:
        site, model = patched_sglang(python, Path(name, "site")), one_tile_model(checkpoint, Path(name, "model"))
        flags = ["--model-path", str(model), "--served-model-name", MODEL, *FLAGS.split()]
        for path, text in shield.files(Path(name), release(media_hosts=[ALLOWED]), "", {}).items():
            write_atomic(Path(path), text)
        with running(python, flags, [f"{name}/serve.py"], PYTHONPATH=str(site)) as port:
            yield port


def blanked(body):
    blank = pictures.Canvas().part()["image_url"]["url"].encode()
    return body and re.sub(rb'data:image/[^"]+', blank, body)


def record(port, commit):
    """The gate's own run, and one round in which every picture is replaced by a white one on its way."""
    recording = {"recorded": time.strftime("%Y-%m-%d"), "model": CHECKPOINT["repo"], "commit": commit, "flags": FLAGS}
    recording["sglang"] = json.loads(forward(port, "/server_info")["body"])["version"]
    for name, change, repeats in (("replies", lambda body: body, 3), ("blind", blanked, 1)):
        replies = recording[name] = {}

        def answer(path, body, change=change, replies=replies):
            replies[fingerprint(path, body)] = reply = forward(port, path, change(body))
            return reply

        for case in run_vision(answer, repeats=repeats)["cases"]:
            verdict = "passed" if case["passed"] else "FAILED"
            print(f"{name:9}{case['name']:14}{verdict:8}{case['expected']:10}{case['got']!r}")
    FIXTURE.write_text(json.dumps(recording, indent=1) + "\n")


def download():
    return checkpoints.ensure(CHECKPOINT, STORE, {})


if __name__ == "__main__":
    model = download()
    with engine(sys.argv[1], model["path"]) as engine_port:
        check_the_shield(engine_port)
        record(engine_port, model["commit"])
