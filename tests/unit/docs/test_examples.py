"""Every inventory in the manual passes the checks of validate.yml, and every command names things that exist.

A YAML example is an inventory, its variables, some keys of a service, a recipe, a play or tasks. One that is
another program's begins with a comment that names its file, such as `# prometheus.yml`.
"""

import json
import re
import shlex
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml
from ansible.cli.playbook import PlaybookCLI
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv
from ansible.template import Templar, trust_as_template
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils import misspelt
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare import asked, variants
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.layers import SERVICE_KEYS
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.problems import Problems
from ansible_collections.hearth.sglang.plugins.plugin_utils.settings import Settings, known_variables

from tests.unit.docs.manual import MANUAL, SHORT, examples, name, prose, source
from tools import reference
from tools.checkout import ROOT

HOSTS = ["gpu1", "gpu2", "gpu3", "gpu4", "h1", "h2"]
SERVICE = {"name": "primary", "model": "org/model", "gpus": [0]}
ANOTHER_PROGRAMS = re.compile(r"# (?!inventor|trial)[\w./-]+\.ya?ml\n")
OUR_PREFIXES = ("sglang_", "promote_", "router_", "checkpoint_", "compare_", "nvidia_driver_", "hearth_", "balancer_")
CODE = "\n".join(source().values())
# The user's own files, as the examples name them.
FILES = {
    ".patch": (ROOT / "patches/cpu-rotary-embedding.patch").read_text(),
    ".txt": "sglang==0.5.17\n",
    ".jinja": "{{ messages }}",
    ".jsonl": '{"name": "one", "prompt": "Name the capital of France.", "answer": "Paris"}\n',
}


def place(example):
    return example.place


def check_variables(variables, folder, text=""):
    """Raises what validate.yml or compare.yml would say of them."""
    for file, suffix in re.findall(r"([\w/.-]+(\.patch|\.txt|\.jinja|\.jsonl))\b", text):
        if not file.startswith("/"):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(FILES[suffix])
    theirs = "".join(re.findall(r"\{\{.*?\}\}", text))
    unknown = [each for each in variables if each not in known_variables() and each not in theirs]
    assert [each for each in unknown if not each.startswith(("ansible_", "vault_"))] == []
    secrets = {each: f"{each}-0123456789abcdef" for each in re.findall(r"vault_\w+", text)}
    nodes = [node for service in variables.get("sglang_services", []) for node in service.get("nodes", [])]
    variables = {
        "inventory_hostname": [*nodes, *HOSTS][0],
        "inventory_dir": str(folder),
        "groups": {"all": HOSTS, "gpu": HOSTS},
        "hostvars": {host: {} for host in HOSTS},
        "sglang_services": [SERVICE],
        **secrets,
        **variables,
    }
    settings = Settings(variables, Templar(DataLoader(), variables))
    assert settings.inventory({}, [])["wanted"]["services"]
    if any(each.startswith("compare_") for each in variables):
        options, problems = settings.comparison(), Problems()
        asked.limits_of(options["limits"], problems)
        variants.field_of(variables, Site(folders=[folder]), options["service"], problems)
        assert problems.errors == []


def check_tasks(tasks):
    for task in tasks:
        check_tasks(task.get("tasks", []))
        for key, value in task.items():
            action = key.removeprefix("ansible.builtin.")
            if action == "import_playbook":
                assert playbook_file(value).exists()
            elif action in ("include_role", "import_role"):
                assert value.get("tasks_from", "main") in reference.entry_points(role_spec(value["name"]))
            elif action == "roles":
                for role in value:
                    assert role.keys() - {"role"} <= reference.options(role_spec(role["role"])).keys()
            elif action.startswith("hearth.sglang."):
                assert (ROOT / f"plugins/modules/{action.rpartition('.')[2]}.py").exists()


def role_spec(role):
    return reference.role_specs()[role.removeprefix("hearth.sglang.")]


def playbook_file(playbook):
    if playbook.startswith("hearth.sglang."):
        return ROOT / f"playbooks/{playbook.rpartition('.')[2]}.yml"
    return ROOT / playbook


def check_yaml(text, folder):
    data = DataLoader().load(trust_as_template(text))
    if ANOTHER_PROGRAMS.match(text):
        return
    if isinstance(data, list):
        check_tasks(data)
    elif "gpu" in data:
        assert all(group["hosts"] for group in data.values())
        for group in data.values():
            check_variables(group.get("vars", {}), folder, text)
    elif "format" in data:
        (folder / "own.yml").write_text(text)
        check_variables({"sglang_services": [{"name": "own", "recipe": str(folder / "own.yml")}]}, folder, text)
    elif data.keys() <= set(SERVICE_KEYS):
        adapters = {"llm.sql": "org/sql"} if "adapters" in data.get("gates", {}) else {}
        kind = "embedding" if "embedding" in data.get("gates", {}) else "chat"
        below = {"name": "primary"} if "recipe" in data else {**SERVICE, "adapters": adapters, "kind": kind}
        check_variables({"sglang_services": [{**below, **data}]}, folder, text)
    else:
        check_variables(data, folder, text)


def check_playbook_command(words, folder):
    command = PlaybookCLI(words)
    command.init_parser()
    options = command.parser.parse_args(words[1:])
    (playbook,) = options.args
    assert playbook_file(playbook).exists()
    tags = {tag for written in [*options.tags, *options.skip_tags] for tag in written.split(",")}
    assert [tag for tag in tags if not re.search(rf"tags: \[[^]]*\b{tag}\b", CODE)] == []
    if not playbook.startswith("tests/"):
        for written in options.extra_vars:
            if not written.startswith("@"):
                check_variables(yaml.safe_load(written) if written[0] == "{" else parse_kv(written), folder)


def check_curl(words):
    for word in words:
        if word.startswith(("http://", "https://")):
            route = urlsplit(word).path
            assert route.startswith("/services/") or route in CODE
    if "-d" in words:
        assert "model" in json.loads(words[words.index("-d") + 1])


def check_commands(text, folder):
    subprocess.run(["bash", "-n"], input=text, text=True, check=True)
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["ansible-playbook"]:
            check_playbook_command(words, folder)
        elif words[:1] == ["curl"]:
            check_curl(words)
        elif words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        elif words[:1] in (["systemctl"], ["journalctl"]):
            assert [unit for unit in re.findall(r"hearth-[a-z]+", line) if unit[6:] not in CODE] == []
        for version in re.findall(r"hearth-sglang-(.*)\.tar\.gz", line):
            assert version == yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]


@pytest.mark.parametrize("example", examples("yaml"), ids=place)
def test_every_inventory_is_accepted(example, tmp_path):
    check_yaml(example.text, tmp_path)


@pytest.mark.parametrize("example", examples("sh"), ids=place)
def test_every_command_names_what_exists(example, tmp_path):
    check_commands(example.text, tmp_path)


def test_so_does_a_command_within_a_sample_of_output(tmp_path):
    for example in examples("", "text"):
        check_commands("\n".join(re.findall(r"(?m)^ *ansible-playbook .*", example.text)), tmp_path)


def test_no_command_stands_in_a_block_that_is_not_checked():
    commands = re.compile(r"^(ansible-\w+|curl|make|systemctl|journalctl) ", re.MULTILINE)
    assert [example.place for example in examples("", "text", "bash", "yml") if commands.search(example.text)] == []


@pytest.mark.parametrize("page", MANUAL, ids=name)
def test_the_commands_and_variables_within_sentences_exist(page, tmp_path):
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if span.startswith(("ansible-playbook ", "make ", "systemctl ", "journalctl ")) and ".NAME" not in span:
            check_commands(" ".join(span.split()), tmp_path)
        for variable in re.findall(r"(?:^|-e '?)([a-z_]+)(?:$|[=:])", span):
            if variable.startswith(OUR_PREFIXES):
                assert variable in (*known_variables(), *misspelt.RESULTS) or variable in CODE


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (check_yaml, "sglang_services: [{name: a, model: org/a, args: {context-lenght: 1}}]"),
        (check_yaml, "router_prot: 80"),
        (check_yaml, "gates: {helth: {}}"),
        (check_yaml, "compare_variants: {a: {arg: {}}}"),
        (check_yaml, "- include_role: {name: hearth.sglang.promote, tasks_from: undo}"),
        (check_commands, "ansible-playbook hearth.sglang.undo"),
        (check_commands, "ansible-playbook hearth.sglang.rollback -e rollback_to=3"),
        (check_commands, "ansible-playbook hearth.sglang.site -e promote_approval=maybe"),
        (check_commands, "ansible-playbook hearth.sglang.site --tags routers"),
        (check_commands, "curl http://gpu1:8000/v1/chats"),
        (check_commands, "make nothing"),
    ],
)
def test_a_wrong_example_is_caught(check, text, tmp_path):
    with pytest.raises((AssertionError, HearthError)):
        check(text, tmp_path)


@pytest.mark.parametrize("example", examples("python"), ids=place)
def test_every_program_compiles(example):
    assert compile(example.text, example.place, "exec").co_names


def test_the_advised_settings_are_those_that_the_tests_run_with():
    (advised,) = [example.text for example in examples("ini", pages=SHORT) if "ansible.cfg" in example.text]
    assert set(advised.splitlines()[1:]) <= set((ROOT / "ansible.cfg").read_text().splitlines())


def test_the_first_example_is_the_service_that_runs_on_a_real_card():
    (service,) = yaml.safe_load(examples("yaml")[0].text)["gpu"]["vars"]["sglang_services"]
    recipe = yaml.safe_load((ROOT / f"recipes/{service['recipe']}.yml").read_text())
    tried = yaml.safe_load((ROOT / "tests/gpu/service.yml").read_text())
    tried["args"]["tp-size"] = len(tried["gpus"])
    for key in ("model", "engine", "args", "cache"):
        assert key not in service and recipe[key] == tried[key]
