"""The accept_* modules under Ansible, and the client gate with the official openai client."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import GATES, run_gate

from tests.doubles.adapter import make_adapter
from tests.unit.proof.gates.rig import KEY, double, failures

ROOT = Path(__file__).resolve().parents[3]
OPENAI = {"name": "openai", "command": [sys.executable, str(ROOT / "tests/fixtures/gates/openai_client.py")]}


def play(folder, tasks):
    """Run each (gate, options) as a task, and return the results and all that Ansible printed."""
    steps = [
        {f"hearth.sglang.accept_{gate}": options, "register": f"r{index}", "ignore_errors": True}
        for index, (gate, options) in enumerate(tasks)
    ]
    results = "{{ [" + ", ".join(step["register"] for step in steps) + "] | to_json }}"
    steps.append({"ansible.builtin.copy": {"content": results, "dest": str(folder / "results.json")}})
    variables = {"ansible_python_interpreter": sys.executable}
    (folder / "play.yml").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "vars": variables, "tasks": steps}])
    )
    command = [Path(sys.executable).with_name("ansible-playbook"), "-vvv", "-i", "here,", "-c", "local"]
    done = subprocess.run(
        [*command, folder / "play.yml"], cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    return json.loads((folder / "results.json").read_text()), done.stdout + done.stderr


def test_modules_need_only_the_common_options_and_fail_with_the_cause(tmp_path):
    lora = ["--lora-paths", f"sql={make_adapter(tmp_path / 'sql')}"]
    with double(flags=lora, pace=0.001) as (good, _engine), double("tool_as_text") as (bad, _other):
        at_good, at_bad = (
            {"url": target.url, "model": "demo", "api_key": KEY, "timeout": 120} for target in (good, bad)
        )
        own = {"cases": [{"name": "echo", "command": ["printenv", "HEARTH_SENTINEL"]}]}
        needed = {"client": own, "adapters": {"names": ["sql"]}}
        needed["evals"] = {"cases": [{"name": "rome", "prompt": "What is the capital of Italy?", "answer": "Rome"}]}
        needed["retrieval"] = {"lengths": [2000]}
        tasks = [(gate, {**at_good, **needed.get(gate, {})}) for gate in GATES]
        tasks += [
            ("tool_calls", at_bad),
            ("tool_calls", {**at_bad, "blocking": False}),
            ("health", {**at_bad, "url": "x"}),
        ]
        (*passes, failed, advisory, misused), output = play(tmp_path, tasks)
    for gate, result in zip(GATES, passes):
        assert (result["gate"], result["passed"], result["failed"], result["changed"]) == (gate, True, False, False)
        assert result["cases"]
    assert (failed["failed"], failed["passed"], len(failed["cases"])) == (True, False, 24)
    assert "tool call arrived as text: check `tool-call-parser`" in failed["msg"]
    assert (advisory["failed"], advisory["passed"]) == (False, False)
    assert (misused["failed"], misused["passed"], misused["cases"]) == (True, False, [])
    assert KEY not in output
    assert "did not set no_log" not in output


def test_coding_gate_has_its_sandbox_as_an_ordinary_user():
    script = (
        "import sys; from utils.proof.gates import catalog; from utils.model import target;"
        "print(catalog.run_gate('coding', target.Target(sys.argv[1], 'demo', sys.argv[2]), {'select': ['add']})['msg'])"
    )
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, double() as (target, _engine):
        os.chmod(folder, 0o755)
        for part in ("base", "model", "sglang", "proof"):
            shutil.copytree(ROOT / "plugins/module_utils" / part, Path(folder, "utils", part))
        command = ["/usr/bin/python3", "-B", "-c", script, target.url, KEY]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, **nobody)
    assert done.stdout.startswith("coding passed"), done.stdout + done.stderr


def test_openai_client_prints_the_sentinel_only_from_a_right_server():
    with double() as (target, engine):
        good = run_gate("client", target, {"cases": [{**OPENAI, "prints": ["model=demo"]}]})
        engine.faults = frozenset({"wrong_answer"})
        bad = run_gate("client", target, {"cases": [OPENAI]})
    assert good["passed"], good["msg"]
    assert "did not print the sentinel" in failures(bad)["openai"]


def test_ways_in_which_a_client_fails():
    commands = {
        "echoes-its-prompt": (["echo", "Reply with READY"], "line of its own"),
        "exits-badly": (["sh", "-c", "echo READY $OPENAI_API_KEY; exit 3"], "status 3"),
        "is-missing": (["/nonexistent/client"], "cannot be started"),
        "hangs": (["sleep", "600"], "timed out"),
    }
    cases = [{"name": name, "command": command, "sentinel": "READY"} for name, (command, _cause) in commands.items()]
    with double() as (target, _engine):
        result = run_gate("client", target, {"cases": cases, "timeout": 3})
        assert run_gate("client", target)["status"] == "not_applicable"
    for name, (_command, cause) in commands.items():
        assert cause in failures(result)[name]
    assert KEY not in json.dumps(result)
