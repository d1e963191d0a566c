"""The guard's code after a power cut."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import setup
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import table
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import VERIFY_CODE
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.modules import agent

from tests.unit.agent.filled import archive

VERSION = f"{1:012x}"


def test_the_code_is_whole_and_on_the_disk_before_it_becomes_current(bare, monkeypatch):
    bare.set_up()
    folder, seen = bare.layout.opt / "agent", []

    def flush(_path):
        seen.append((os.readlink(folder / "current"), setup._is_sound(folder / f"{2:012x}")))

    monkeypatch.setattr(setup, "flush", flush)
    bare.set_up()
    assert seen == [(VERSION, True)] and os.readlink(folder / "current") == f"{2:012x}"


@pytest.mark.parametrize("pattern", ["main.py", "SHA256SUMS", "hearth/*/main.py", "hearth/*/*/*.pyc"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 20)])
def test_damage_is_noticed_and_repaired(bare, pattern, damage):
    bare.set_up()
    assert setup.is_installed(bare.machine.config, VERSION)
    (path,) = (bare.layout.opt / "agent/current").glob(pattern)
    size = path.stat().st_size
    damage(path)
    assert not setup.is_installed(bare.machine.config, VERSION)
    setup.install(bare.machine.config, VERSION, archive())
    assert setup.is_installed(bare.machine.config, VERSION) and path.stat().st_size == size


def test_a_task_does_not_use_damaged_code(bare, monkeypatch):
    bare.set_up()
    folder = bare.layout.opt / "agent" / VERSION
    (folder / "hearth/guard/main.py").write_text("")
    monkeypatch.setattr(agent, "installed", lambda _version: folder)
    assert agent.result({"version": VERSION, "verify": VERIFY_CODE}) == {}  # so the module host is sent


def test_a_task_imports_nothing_from_the_folder_that_it_starts_in(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('imported as root')")
    text = Path(agent.__file__).read_text().replace(agent.ARGUMENTS, json.dumps({"version": "none"}))
    done = subprocess.run([sys.executable], input=text, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == {}


def test_an_unexpected_exception_is_named(monkeypatch):
    monkeypatch.setattr(table, "_config", lambda _request: {}["gone"])
    asked = protocol.ReadOverview().encode("run", "host")
    result = table.answer(asked["operation"], asked["request"], False)
    assert result["failed"] and "a bug: KeyError: 'gone' (test_setup.py, line " in result["msg"]
