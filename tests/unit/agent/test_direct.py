"""A request that goes to the installed code with no module around it."""

import json
import subprocess

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import setup
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.plugin_utils import direct
from ansible_collections.hearth.sglang.plugins.plugin_utils.settings import agent_archive

from tests.unit.agent.filled import archive

DRY_APPROVAL = {**protocol.Approve("change").encode("run", "host"), "check_mode": True}


@pytest.fixture(scope="module")
def opt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's $HOME and more")
    setup._unpack(folder / "agent", "ours", agent_archive())
    return folder


def ask(command, asked=DRY_APPROVAL):
    done = subprocess.run(["sh", "-c", command], input=json.dumps(asked), capture_output=True, text=True)
    return direct.result({"rc": done.returncode, "stdout": done.stdout, "stderr": done.stderr})


def test_it_answers_whatever_a_login_shell_prints(opt):
    result = ask(f"echo '{{}}'; printf '{{welcome'; {direct.command(str(opt), 'ours')}; echo '{{bye'")
    assert json.loads(result["reply"]) == {"changed": False, "lines": [], "steps": []}


def test_another_version_is_not_used(opt):
    assert ask(direct.command(str(opt), "theirs")) == {}


def test_code_whose_interpreter_is_gone_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", str(tmp_path / "gone"))
    setup._write_code(tmp_path / "agent/ours", archive())
    assert ask(direct.command(str(tmp_path), "ours")) == {}


def test_damaged_code_is_not_used(tmp_path):
    setup._write_code(tmp_path / "agent/ours", archive())
    assert ask(direct.command(str(tmp_path), "ours"))["failed"]  # it runs, and is too little to answer
    (tmp_path / "agent/ours/hearth/guard/main.py").write_text("")
    assert ask(direct.command(str(tmp_path), "ours")) == {}


def test_an_unexpected_exception_is_named(opt):
    result = ask(direct.command(str(opt), "ours"), {**DRY_APPROVAL, "operation": "Nothing"})
    assert result == {"failed": True, "bug": "KeyError: 'Nothing'"}


def test_a_process_that_is_killed_is_not_taken_for_a_bare_host():
    result = ask("echo {}; echo last words >&2; kill -9 $$")
    assert result["failed"] and result["module_stderr"] == "last words\n"
