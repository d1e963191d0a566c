"""The recipes through real SGLang's own parser, and the resolved settings of a real engine."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.flags import to_argv
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.api import compare, read
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.settings import SETTINGS
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import spelling
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

RECIPES = ("qwen3.8-27b-fp8", "qwen3.5-397b-nvfp4", "kimi-k2.5-int4", "glm-5-nvfp4", "qwen3.6-27b-mtp")
PARSE = """
import argparse, json, sys
from sglang.srt.server_args import ServerArgs
from sglang.srt.utils.common import human_readable_int

parser = argparse.ArgumentParser(allow_abbrev=False)
ServerArgs.add_cli_args(parser)
options = {name[2:]: action for name, action in parser._option_string_actions.items()}
parsed = {}
for name, argv in json.load(sys.stdin).items():
    try:
        values = vars(parser.parse_args(["--model-path", "model", *argv]))
        parsed[name] = {flag: values.get(action.dest) for flag, action in options.items()}
    except SystemExit:
        parsed[name] = None
kinds = {int: "int", float: "float", human_readable_int: "tokens"}
facts = {flag: {"field": action.dest, "type": kinds.get(action.type)} for flag, action in options.items()}
print(json.dumps({"parsed": parsed, "flags": facts}, default=str))
"""


def service(recipe, **keys):
    budget = {"sglang_cache_host_memory_gb": 400, "sglang_cache_disk_gb": 800} if "kimi" in recipe else {}
    return resolve({"sglang_services": [{"name": "primary", "recipe": recipe, **keys}], **budget})["services"][0]


def args_for_this_version(recipe):
    return service(recipe, engine={"version": "0.5.23"})["args"]


@pytest.fixture(scope="module")
def real():
    lines = {recipe: to_argv(args_for_this_version(recipe)) for recipe in RECIPES}
    lines["wrong"] = ["--tool-call-parser", "qwen3_5"]
    python = Path(os.environ["HEARTH_REAL_ENV"], "bin", "python")
    done = subprocess.run([python, "-B", "-c", PARSE], input=json.dumps(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {**json.loads(done.stdout.splitlines()[-1]), "stderr": done.stderr}


@pytest.mark.parametrize("recipe", RECIPES)
def test_sglang_reads_each_flag_as_the_recipe_means_it(real, recipe):
    parsed, args = real["parsed"][recipe], args_for_this_version(recipe)
    assert parsed, real["stderr"][-2000:]
    assert {flag: parsed[flag] for flag in args} == args


def test_the_same_parser_refuses_a_wrong_name(real):
    assert real["parsed"]["wrong"] is None


def test_our_tables_agree_with_the_parser(real):
    flags = real["flags"]
    for names, kind in ((spelling.COUNTS | spelling.WHOLE, "int"), (spelling.NUMBERS, "float")):
        assert {flag: flags[flag]["type"] for flag in names} == dict.fromkeys(names, kind)
    assert {flags[flag]["type"] for flag in spelling.TOKEN_COUNTS} <= {"int", "tokens"}
    for synonym, flag in spelling.SYNONYMS.items():
        assert flags.get(synonym, flags[flag])["field"] == flags[flag]["field"]
    no_flags = {"version", "max_total_num_tokens", "max_req_input_len"}
    assert set(SETTINGS) - {flag["field"] for flag in flags.values()} == no_flags


def test_a_live_engine_resolved_what_its_recipe_asked():
    key, spec = os.environ["HEARTH_REAL_KEY"], service("smollm2-cpu")
    resolved = read(os.environ["HEARTH_REAL_URL"], key)
    assert set(resolved) == set(SETTINGS)
    assert key not in json.dumps(resolved)
    assert (resolved["version"], resolved["device"], resolved["tool_call_parser"]) == ("0.5.23", "cpu", "hermes")
    assert min(resolved["context_length"], resolved["max_running_requests"]) > 0
    assert compare(spec["args"], resolved, resolved, spec["resolved"]) == []
    assert [finding["level"] for finding in compare({}, resolved, None, {"ep_size": 8})] == ["error"]
