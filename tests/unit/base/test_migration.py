"""Moving a host from format 1 to format 2: whole, at any interruption, and never under the earlier guard's feet."""

import errno
import json
import shutil
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import disk
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations import set_up
from ansible_collections.hearth.sglang.plugins.module_utils.base import migration
from ansible_collections.hearth.sglang.plugins.module_utils.base.files import read_if_sound
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Caller, SetUp
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.tool_cases import NAMES
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import load_change
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases

from tests.simulation.inventory import APPROVAL_EXPIRY
from tests.unit.agent.samples import RELEASED, machine_in
from tests.unit.simulation.test_stories import BESIDE, answerers, host, site

__all__ = ["host"]
FIRST = json.loads((RELEASED.layout.releases / "demo-3afae732/release.json").read_text())


class OldHost:
    """Its records are real. Installing the guard only notes which formats were on the disk at that moment."""

    def __init__(self, folder, monkeypatch):
        shutil.copytree(RELEASED.layout.state, folder / "state")
        self.folder, self.format, self.installs, self.writes_left = folder, 1, [], None
        waiting = {"run": "r", "kind": "promotion", "steps": [], "attempt": {}, "pending": True, "lives": {"a": "1f"}}
        target = json.loads((folder / "state/state.json").read_text())["generations"][-1]
        disk.write_record(folder / "run/change.json", {**waiting, "target": target, "deadline": time.monotonic() + 600})
        monkeypatch.setattr(set_up.setup, "install", self._install)
        monkeypatch.setattr(set_up.routing, "refresh", lambda _machine: self._effect())
        monkeypatch.setattr(set_up, "name_units", lambda *_: None)
        for name in ("write", "write_record", "remove"):
            monkeypatch.setattr(disk, name, self._counted(getattr(disk, name)))

    def _counted(self, function):
        def counted(*arguments, **options):
            self._effect()
            return function(*arguments, **options)

        return counted

    def _effect(self):
        if self.writes_left == 0:
            raise self.failure
        if self.writes_left:
            self.writes_left -= 1

    def _install(self, config, _agent, _archive):
        self._effect()
        self.installs.append(self.formats())
        self.format = config.format

    def formats(self):
        paths = [*self.folder.glob("*/[sc]*.json"), *self.folder.glob("state/releases/*/release.json")]
        return {record["format"] for path in [*paths, *self.folder.rglob("*.copy")] if (record := read_if_sound(path))}

    def meaning(self):
        machine = machine_in(self.folder, format=self.format)
        return load_state(machine), load_releases(machine), load_change(machine)

    def set_up(self, check_mode=False):
        machine = machine_in(self.folder, format=self.format)
        machine.is_set_up, machine.checkpoints = (
            lambda _agent: bool(self.installs),
            SimpleNamespace(exposed=lambda *_: []),
        )
        asked = SetUp({"agent": "new", "settings": {"checkpoint": {"token": None}}}, "")
        return set_up.set_up(machine, Caller("run", "host", check_mode), asked)["changed"]


def test_the_guard_is_replaced_first_and_the_meaning_stays(tmp_path, monkeypatch):
    old = OldHost(tmp_path, monkeypatch)
    before = old.meaning()
    assert old.set_up(check_mode=True) and (old.formats(), old.installs) == ({1}, [])
    assert old.set_up() and (old.installs, old.format) == ([{1}, {2}], 2)
    assert old.meaning() == before and before[2].invocations == {"a": "1f"}
    assert not old.set_up()


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")], ids=repr)
def test_an_interruption_at_any_write_loses_nothing(tmp_path, failure):
    for writes in range(100):
        with pytest.MonkeyPatch.context() as monkeypatch:
            old = OldHost(tmp_path / str(writes), monkeypatch)
            before, old.writes_left, old.failure = old.meaning(), writes, failure
            try:
                old.set_up()
                break
            except type(failure):
                assert (old.meaning(), old.format) == (before, 1)
            old.writes_left = None
            assert old.set_up() and (old.meaning(), old.formats(), old.format) == (before, {2}, 2)
    assert 12 < writes < 99 and old.formats() == {2}


def test_a_damaged_record_is_migrated_from_its_copy(tmp_path, monkeypatch):
    old = OldHost(tmp_path, monkeypatch)
    before = old.meaning()
    (tmp_path / "state/copies").mkdir()
    (tmp_path / "state/state.json").rename(tmp_path / "state/copies/state.copy")
    (tmp_path / "state/state.json").write_text("{")
    assert old.set_up() and (old.meaning(), old.formats()) == (before, {2})


def test_under_the_earlier_guard_a_rollback_writes_format_1_also_on_a_full_disk(host):
    machine, written = host.machine, []
    machine.config = replace(machine.config, format=1)
    assert site(host, BESIDE).succeeded
    assert site(host, BESIDE._replace(version=3, cards=(1,)), approval="canary").reply["pending"]
    write = machine.disk.write_record
    machine.disk.write_record = lambda path, record, **options: (written.append(record), write(path, record, **options))
    machine.disk.free = 0
    assert host.roll_back(to=1).succeeded and answerers(host) == {"a": "a0"}
    host.clock.run(APPROVAL_EXPIRY)
    assert {record.get("format", 1) for record in written} == {1}
    assert any(record.get("left") == 2 for record in written) and any("lives" in record for record in written)
    assert load_state(machine).rolled_back_from == 2


def read(**fields):
    return migration.read_release({**FIRST, **fields}, lambda path: path)


def test_what_version_0_1_left_out_of_a_release_is_worked_out():
    assert (read()["kind"], read()["role"], read()["cuda_home"], read()["cache"]) == ("chat", "service", None, None)
    assert (read()["supplied_by"], read(kind="chat")["supplied_by"]) == ("0.1.1", "0.2.0")
    assert [read(id=f"a-12345678-{role}")["role"] for role in ("rehearsal", "trial")] == ["rehearsal", "trial"]
    bounded = {"SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE": "500M"}
    assert read(process_env=bounded, gpus=["a", "b"])["cache"] == {"disk_gb": 1}
    assert read(process_env=bounded, cache={"disk_gb": 3})["cache"] == {"disk_gb": 3}
    assert read(peer="10.0.0.2", cluster={"address": "10.0.0.1:20000"})["peers"] == ["10.0.0.1", "10.0.0.2"]


def test_the_toolkit_is_found_also_behind_the_users_own_variable():
    started = {"CUDA_HOME": "/mine", "PATH": "/build/env/bin:/usr/local/cuda-13.0/bin:/usr/bin"}
    assert read(gpus=["a"], process_env=started)["cuda_home"] == "/mine"
    assert read(gpus=["a"], process_env=started, env={"CUDA_HOME": "/mine"})["cuda_home"] == "/usr/local/cuda-13.0"


TWENTY = [name for name in NAMES if name != "hyphens-in-name"][:20]


@pytest.mark.parametrize(("stored", "meant"), [(TWENTY, None), (TWENTY[:19], TWENTY[:19])])
def test_the_first_twenty_tool_cases_stood_for_all(stored, meant):
    generation = {"services": {"a": {"gates": {"tool_calls": {"select": stored}}}}}
    (read,) = migration.read_state({"format": 1, "generations": [generation]})["generations"]
    assert read["services"]["a"]["gates"]["tool_calls"]["select"] == meant
