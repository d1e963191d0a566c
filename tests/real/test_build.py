"""The recorded help and the shipped patches, held to real SGLang."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import probe
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import flags
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

# One process, because importing SGLang takes half a minute.
ASK = """
import argparse, contextlib, io, json, sys
from sglang.cli.main import main
from sglang.srt.sampling.watermarking.core import redact_watermark_secrets
from sglang.srt.server_args import ServerArgs, prepare_server_args

argv, sys.argv = sys.argv[1:], ["sglang", "serve", "--model-type", "llm", "--help"]
with contextlib.redirect_stdout(io.StringIO()) as text:
    main()
parser = argparse.ArgumentParser(add_help=False)
ServerArgs.add_cli_args(parser)
actions = {
    name[2:]: [str(1 if a.nargs is None else a.nargs), sorted(map(str, a.choices or []))]
    for a in parser._actions if a.help != argparse.SUPPRESS for name in a.option_strings if name.startswith("--")
}
args = prepare_server_args(argv)
shown = [args.launch_command, repr(redact_watermark_secrets(args.resolved_dict()))]
keys = [args.api_key, args.admin_api_key]
print(json.dumps({"help": text.getvalue(), "actions": actions, "shown": shown, "keys": keys}))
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


def test_the_recorded_help_is_that_of_the_real_build(real):
    assert flags.parse_help(real["help"]) == shipped.known_flags("0.5.23")


def test_the_help_is_read_as_sglang_parses(real):
    known = shipped.known_flags("0.5.23")
    assert {name: [flag["takes"], flag.get("choices", [])] for name, flag in known.items()} == real["actions"]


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
