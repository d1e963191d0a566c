"""playbooks/validate.yml, run by Ansible itself. No host here exists: all are under .invalid."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

ROOT = Path(__file__).resolve().parents[3]
CLEAN = """\
sglang_services:
  - name: primary
    recipe: house
    gpus: [0, 1]
    args: {tp-size: 2, mem-fraction-static: 0.8, trust-remote-code: true}
"""
AS_TYPED = """\ufeff# ours
cards: 1,0
sglang_services:
  - gpus: "{{ cards }}"
    args: {trust_remote_code: yes, --mem-fraction-static: "0.80", tp: "2"}
    model: https://huggingface.co/Qwen/Qwen3.8-27B-FP8
    recipe: house
    name: primary
""".replace("\n", "\r\n")
WRONG = """\
sglang_services:
  - {name: primary, recipe: house, gpus: [first], engine: {version: 0.5.23}, args: {tool-call-parser: qwen3_5}}
"""
TWO_NODES = "sglang_services: [{name: wide, model: org/m, gpus: 0, nodes: [n0.invalid, n1.invalid]}]\n"


def validate(inventory, *options, playbook="playbooks/validate.yml"):
    done = subprocess.run(
        [Path(sys.executable).with_name("ansible-playbook"), playbook, "-i", inventory, *options],
        cwd=ROOT,
        env={**os.environ, "ANSIBLE_CALLBACK_RESULT_FORMAT": "yaml", "ANSIBLE_NOCOLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=180,
    )
    return done.returncode, done.stdout


def result_of(output, host):
    lines = output.split(f" [{host}]", 1)[1].splitlines()[1:]
    end = next(index for index, line in enumerate(lines) if line and not line.startswith(" "))
    return yaml.safe_load("\n".join(lines[:end]))


def test_the_example_inventory():
    status, output = validate("inventories/gpu")
    assert status == 0, output
    result = result_of(output, "gpu1.example.invalid")
    service = result["services"]["primary"]
    assert service["checkpoint"] == "Qwen/Qwen3.8-27B-FP8 at 017b9c7af6b5689d5dd426a76e0bc077eb5ca20a"
    assert service["engine"].startswith("SGLang 0.5.23, lock sha256:")
    assert "--context-length 393216" in service["flags"]
    assert "has not run on hardware" in result["notes"][0]


def test_each_host_of_an_inventory_is_judged_by_its_own_variables(tmp_path):
    hosts = {"clean": CLEAN, "typed": AS_TYPED, "wrong": WRONG, "n0": TWO_NODES, "n1": TWO_NODES}
    hosts["octal"] = WRONG.replace("[first]", "010")
    files = {f"host_vars/{name}.invalid.yml": content for name, content in hosts.items()}
    files["hosts.ini"] = (
        "[gpu]\n" + "".join(f"{name}.invalid\n" for name in hosts) + "[gpu:vars]\nansible_become=true\n"
    )
    files["recipes/house.yml"] = "extends: qwen3.8-27b-fp8\nargs: {page-size: 64}\n"
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
    status, output = validate(tmp_path / "hosts.ini")
    results = {name: result_of(output, f"{name}.invalid") for name in hosts}

    assert status == 2, output
    assert results["typed"] == results["clean"]
    assert {"--page-size 64", "--tp-size 2"} < set(results["clean"]["services"]["primary"]["flags"])
    assert "The number on line 2 is ambiguous" in results["octal"]["msg"]
    assert "service primary, gpus: first is not a GPU" in results["wrong"]["msg"]
    assert "Did you mean qwen3_coder?" in results["wrong"]["msg"]
    first, second = (set(results[name]["services"]["wide"]["flags"]) for name in ("n0", "n1"))
    assert first ^ second == {"--node-rank 0", "--node-rank 1"}


@pytest.mark.parametrize("playbook", sorted(path.name for path in ROOT.glob("playbooks/*.yml")))
def test_no_playbook_succeeds_without_a_host(tmp_path, playbook):
    (tmp_path / "hosts.ini").write_text("[gpus]\na.invalid\n[gpu]\n")
    status, output = validate(tmp_path / "hosts.ini", "--tags", "router", playbook=f"playbooks/{playbook}")
    assert status and "no host in the group gpu" in output


def test_a_mistyped_inventory_or_a_limit_that_leaves_no_host_fails(tmp_path):
    status, output = validate(tmp_path / "missing", playbook="rollback.yml")
    assert status and "no host in the group gpu" in output
    (tmp_path / "hosts.ini").write_text("[web]\nw.invalid\n[rack]\na.invalid\n[gpu:children]\nrack\n")
    status, output = validate(tmp_path / "hosts.ini", "--limit", "all:!rack", playbook="site.yml")
    assert status and "--limit all:!rack leaves no host of gpu" in output
    (tmp_path / "retry").write_text("a.invalid\n")
    assert validate(tmp_path / "hosts.ini", "--limit", f"web,@{tmp_path}/retry")[0] == 0


def test_validate_and_site_refuse_the_same_variables_in_the_same_words(tmp_path):
    wrong = "router_port=banana router_listen=0.0.0.0 cuda_version=12 hearth_state_dir=data promote_approval=maybe"
    (tmp_path / "hosts.ini").write_text(f"[gpu]\na ansible_connection=local ansible_become=false {wrong}\n")
    status, output = validate(tmp_path / "hosts.ini")
    lines = result_of(output, "a")["msg"].splitlines()[1:]
    assert (status, len(lines)) == (2, 5)
    status, output = validate(tmp_path / "hosts.ini", "--check", playbook="site.yml")
    assert status == 2 and all(line in output for line in lines)


def test_a_value_from_a_vault_is_taken_and_never_printed(tmp_path):
    sealed = textwrap.indent(VaultLib().encrypt("hunter2", VaultSecret(b"pw")).decode(), "  ")
    services = "sglang_services: [{name: a, model: org/m, env: {A: '{{ sealed }}'}}]\n"
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/gpu.yml").write_text(f"{services}sealed: !vault |\n{sealed}")
    (tmp_path / "hosts.ini").write_text("[gpu]\na.invalid\n")
    (tmp_path / "password").write_text("pw")
    status, output = validate(tmp_path / "hosts.ini", "--vault-password-file", tmp_path / "password")
    assert (status, "hunter2" in output) == (0, False)
    assert any(each.startswith("A=") for each in result_of(output, "a.invalid")["services"]["a"]["env"])


def test_a_pasted_command_with_own_files_beside_the_inventory_and_a_misspelt_variable(tmp_path):
    files = {
        "gpu/hosts.yml": "gpu: {hosts: {a.invalid: }}",
        "gpu/group_vars/gpu.yml": """
            promote_aproval: true
            sglang_services:
              - name: a
                recipe: house
                engine: {patches: [patches/ours.patch]}
                args: CUDA_VISIBLE_DEVICES=1 sglang serve org/m --page-size 16 --port 1
        """,
        "recipes/house.yml": "files: {chat-template: templates/house.jinja}",
        "recipes/templates/house.jinja": "{{ messages }}",
        "patches/ours.patch": "--- a/x\n+++ b/x\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(content))
    status, output = validate(tmp_path / "gpu")
    assert (status, "WARNING" in output) == (0, False), output
    result = result_of(output, "a.invalid")
    kept = {"name": "a", "recipe": "house", "engine": {"patches": ["patches/ours.patch"]}}
    assert result["written_out"] == [{**kept, "gpus": [1], "model": "org/m", "args": {"page-size": 16}}]
    dropped, misspelt = result["notes"]
    assert ("--port" in dropped, "Did you mean promote_approval?" in misspelt) == (True, True)


def test_a_rollback_stops_at_a_misspelt_option_before_it_reaches_a_host_and_only_warns_of_the_inventory(tmp_path):
    unusable = "ansible_connection=local ansible_become=false ansible_python_interpreter=/bin/false"
    (tmp_path / "hosts.ini").write_text(f"[gpu]\na {unusable}\nb {unusable}\n[gpu:vars]\nrouter_api_key=hunter2\n")
    status, output = validate(tmp_path / "hosts.ini", "-e", "rollback_to=3", playbook="rollback.yml")
    assert status == 2
    assert "reads -e rollback_to. Did you mean promote_rollback_to? Nothing was rolled back." in output

    _status, output = validate(tmp_path / "hosts.ini", "-e", "ticket=3", playbook="rollback.yml")
    assert output.count("Did you mean router_api_keys?") == 1
    assert ("Nothing was rolled back" in output, "hunter2" in output) == (False, False)


def test_a_balancer_is_checked_with_the_variables_of_its_hosts_and_before_site_does_anything(tmp_path):
    routers = {"router_listen": "0.0.0.0", "router_api_keys": ["{{ secret }}"], "secret": "k-5c1e"}
    inventory = {"gpu": {"hosts": {"a.invalid": {}}, "vars": routers}, "balancer": {"hosts": {"lb.invalid": {}}}}
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump(inventory))
    status, output = validate(tmp_path / "hosts.yml", "--limit", "balancer")
    assert status == 0 and "http://0.0.0.0:8080 for a.invalid (http://a.invalid:8000)" in output, output
    status, output = validate(tmp_path / "hosts.yml", "-e", "balancer_port=0", playbook="site.yml")
    assert status and "balancer_port must be" in " ".join(output.split()) and "unreachable=1" not in output, output
