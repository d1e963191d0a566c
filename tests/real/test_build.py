"""The shipped patch that hides keys, held to real SGLang."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import probe
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import flags

# One process, because importing SGLang takes half a minute.
ASK = """
import json, sys
from sglang.srt.sampling.watermarking.core import redact_watermark_secrets
from sglang.srt.server_args import prepare_server_args

args = prepare_server_args(sys.argv[1:])
shown = [args.launch_command, repr(redact_watermark_secrets(args.resolved_dict()))]
keys = [args.api_key, args.admin_api_key]
print(json.dumps({"shown": shown, "keys": keys}))
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    config = tmp_path_factory.mktemp("real") / "config.yaml"
    config.write_text("api-key: hunter2\n")
    args = {"model-path": os.environ["HEARTH_REAL_MODEL"], "device": "cpu", "config": str(config)}
    python = Path(os.environ["HEARTH_REAL_ENV"], "bin", "python")
    words = [python, "-B", "-c", ASK, *flags.to_argv({**args, "admin-api-key": "-hunter3"})]
    done = subprocess.run(words, env={**os.environ, **probe.VARIABLES}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_keys_are_used_but_not_shown(real):
    assert real["keys"] == ["hunter2", "-hunter3"]
    for shown in real["shown"]:
        assert "<redacted>" in shown
        assert "hunter" not in shown


def test_the_live_engine_does_not_show_its_key():
    key = os.environ["HEARTH_REAL_KEY"]
    request = urllib.request.Request(
        f"{os.environ['HEARTH_REAL_URL']}/server_info", None, {"Authorization": f"Bearer {key}"}
    )
    with urllib.request.urlopen(request, timeout=60) as reply:
        info = reply.read().decode()
    assert json.loads(info)["api_key"] == "<redacted>"
    assert key not in info
