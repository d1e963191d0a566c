"""The sandbox computes, and keeps code from this test's own file and listener."""

import platform
import socket

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import sandbox
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.unit.proof.gates.rig import double

ATTEMPTS = """
import os, _socket
def attempt(action, path, port):
    try:
        eval(action)
    except (OSError, MemoryError, KeyError) as error:
        return type(error).__name__
    return "allowed"
"""


def test_ordinary_code_runs():
    code = (
        "from collections import Counter\nfrom dataclasses import dataclass\nfrom typing import List\nimport re\n"
        "@dataclass\nclass Word:\n    text: 'str'\n"
        "def top(text: str) -> List[str]:\n    print('noise')\n"
        "    return Word(Counter(re.findall(r'\\w', text)).most_common(1)[0][0]).text\n"
        "if __name__ == '__main__':\n    input()\n"
    )
    assert sandbox.call(code, "top", [["abb"], ["cca"]]) == ["b", "c"]


def test_code_reaches_no_file_network_process_or_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("HEARTH_TEST_SECRET", "secret")
    path = tmp_path / "file"
    path.write_text("kept")
    refused = {
        "open(path).read()": "PermissionError",
        "open(path, 'w')": "PermissionError",
        "os.unlink(path)": "PermissionError",
        "_socket.socket().connect(('127.0.0.1', port))": "PermissionError",
        "os.fork()": "PermissionError",
        "bytearray(2**30)": "MemoryError",
        "os.environ['HEARTH_TEST_SECRET']": "KeyError",
    }
    with socket.create_server(("127.0.0.1", 0)) as listener:
        inputs = [[action, str(path), listener.getsockname()[1]] for action in refused]
        assert sandbox.call(ATTEMPTS, "attempt", inputs) == list(refused.values())
    assert path.read_text() == "kept"


@pytest.mark.parametrize("code", ["import os; os._exit(0)", "def f(:", "def f():\n    return object()"])
def test_code_without_results_fails(code):
    with pytest.raises(sandbox.CodeFailed):
        sandbox.call(code, "f", [[]])


@pytest.mark.parametrize(
    ("owner", "name", "value"), [(platform, "machine", lambda: "vax"), (sandbox, "_filter", lambda: b"\xff" * 8)]
)
def test_without_a_sandbox_the_gate_fails_before_it_asks_for_code(monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    with double() as (target, engine):
        result = run_gate("coding", target)
    assert result["status"] == "failed"
    assert "No sandbox" in result["msg"]
    assert engine.counts["requests"] == 0
