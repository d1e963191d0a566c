"""The roles' variables, as validate.yml and site.yml both read them."""

import ast
import re
import sys
from pathlib import Path

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, trust_as_template
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.variables import NAMES
from ansible_collections.hearth.sglang.plugins.plugin_utils.settings import HOST_CODE, HOST_WIDE, ROOT, Settings

OF_OTHER_RUNS = {"acceptance", "balancer"}  # no GPU host's survey reads their variables
SPECS = [
    HOST_WIDE,
    *(path for path in ROOT.glob("roles/*/meta/argument_specs.yml") if not OF_OTHER_RUNS & set(path.parts[-3:])),
]
OPTIONS = {
    name: option
    for path in SPECS
    for name, option in yaml.safe_load(path.read_text())["argument_specs"]["main"]["options"].items()
    if name not in NAMES
}
PREFIXES = ("hearth_", *(f"{path.name}_" for path in ROOT.glob("roles/*")))
REFUSAL = re.compile(rf'raise HearthError\(\s*f?"({"|".join(PREFIXES)})')
OLD_SERVER = {"name": "a", "unit": "a", "port": 9000, "served_name": "m", "gpus": [0]}
IMAGE = {"name": "a", "model": "a/b", "engine": {"image": "a/b:1"}}
# Refusals that begin with a variable's name, and that validate.yml does not make.
ELSEWHERE = {
    ("operations/prune.py", "prune"): "only prune.yml reads it",
    ("operations/verify.py", "verify_url"): "only verify.yml reads it",
    ("cuda/api.py", "source"): "the argument spec's choices come first",
    ("driver/settings.py", "_convert"): "the argument spec's types come first",
}


def refusal(**variables):
    variables = {"inventory_hostname": "h1", **variables}
    try:
        Settings(variables, Templar(DataLoader(), variables)).inventory({}, [])
    except HearthError as error:
        return str(error)
    return ""


def test_every_variable_of_every_role_is_checked_for_its_type_in_one_run():
    strict = [name for name, option in OPTIONS.items() if option["type"] in ("int", "float", "bool", "dict")]
    strict += [name for name, option in OPTIONS.items() if "choices" in option]
    message = refusal(**dict.fromkeys(strict, "hunter2"))
    assert len(strict) > 50 and [name for name in strict if f"- {name} " not in message] == []


def refusals_of_variables():
    """Each function of the host's code that raises an error which begins with a variable's name."""
    for path in HOST_CODE.rglob("*.py"):
        text = path.read_text()
        if REFUSAL.search(text):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.FunctionDef) and REFUSAL.search(ast.get_source_segment(text, node)):
                    yield "/".join(path.parts[-2:]), node.name


def test_every_refusal_of_a_variable_in_the_hosts_code_is_reached_from_here(monkeypatch):
    reached = set()

    def note(_self, *_args):
        code = sys._getframe(1).f_code
        reached.add(("/".join(Path(code.co_filename).parts[-2:]), code.co_name))

    monkeypatch.setattr(HearthError, "__init__", note)
    junk = {"str": "no such thing", "list": ["no such thing"], "int": -1, "float": -1}
    refusal(**{name: junk[option["type"]] for name, option in OPTIONS.items() if option["type"] in junk})
    found = set(refusals_of_variables())
    assert found - reached == set(ELSEWHERE), "Call it from plugin_utils/mistakes.py."


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"router_listen": "0.0.0.0"}, "there is no key"),
        ({"router_api_keys": "hunter2"}, "must be a list"),
        ({"router_cors_origins": ["https://a:hunter2@b"]}, "Entry 1 of router_cors_origins"),
        ({"router_port": trust_as_template("{{ missing }}")}, "router_port cannot be read"),
        ({"hearth_opt_dir": "/"}, "hearth_opt_dir"),
        ({"hearth_state_dir": "/srv/$x"}, "nginx cannot use"),
        ({"checkpoint_token": "hunter2 x"}, "token"),
        ({"checkpoint_endpoint": "https://a:hunter2@hub"}, "password"),
        ({"checkpoint_mirrors": ["relative"]}, "checkpoint_mirrors"),
        ({"cuda_home": "/opt/cuda"}, "cuda_source: existing"),
        ({"cuda_architectures": ["sm_90"]}, "cuda_architectures"),
        ({"nvidia_driver_version": "580", "nvidia_driver_minimum_version": "590"}, "is below"),
        ({"sglang_build_constraints": ["torch>2"]}, "not exact"),
        ({"sglang_build_environment": "hunter2"}, "must be a mapping"),
        ({"sglang_service_lease": 1}, "at least 5"),
        ({"promote_batch_size": "0"}, "promote_batch_size"),
        ({"router_metrics_port": 9000, "sglang_adopt": [OLD_SERVER]}, "The adopted a has port 9000"),
        ({"sglang_build_export_to": "/x", "sglang_services": [IMAGE]}, "no wheels to export"),
    ],
)
def test_a_mistake_is_told_once_and_without_its_secret(variables, words):
    message = refusal(**variables)
    assert words in message and message.count("\n- ") == 1 and "hunter2" not in message


def test_the_services_mistakes_come_with_the_others_and_none_that_only_follows():
    message = refusal(sglang_services=[{"name": "a"}], router_listen="0.0.0.0", router_api_keys="k", cuda_version="12")
    assert ("service a" in message, "cuda_version" in message, "there is no key" in message) == (True, True, False)


def test_the_controllers_environment_is_not_judged(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "nonsense")
    assert refusal() == ""
