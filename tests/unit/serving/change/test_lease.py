import subprocess
import sys
import time

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.system import processes
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Approve, Caller, DoStep
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions import execute
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import (
    Busy,
    host_lock,
    save_change,
    seize,
    take_over,
)
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.model import Change, ChangeStep
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import State, load_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening import promote

from tests.unit.agent.samples import machine_in


@pytest.fixture
def machine(tmp_path):
    return machine_in(tmp_path)


def begin(machine, seconds, **fields):
    target = State().draft({"a": {}}, "first", "promotion", {}, 0)
    steps = [ChangeStep("commit", title="Commit generation 1")]
    save_change(machine, Change("first", "promotion", target, steps, {}, **fields), seconds)


@pytest.mark.parametrize(("run", "seconds"), [("first", -1), ("another", 60)])
def test_a_late_or_foreign_commit_fails(machine, run, seconds):
    begin(machine, seconds)
    with pytest.raises(HearthError, match="lost its lease"):
        execute.do_step(machine, Caller(run, "host"), DoStep(0))
    assert load_state(machine).committed == 0


def test_the_second_process_is_told_which_change_and_step_hold_the_host(machine):
    begin(machine, 60)
    told = pytest.raises(Busy, match="promotion first, now at 'Commit generation 1'")
    with host_lock(machine, 0), told, host_lock(machine, 0):
        pass


@pytest.mark.parametrize(("seconds", "pending"), [(-1, False), (1.7, False), (3600, True)])
def test_a_dead_or_pending_change_is_no_lock(machine, seconds, pending):
    begin(machine, seconds, pending=pending)
    with take_over(machine, "second") as replaced:
        assert replaced.run == "first"


HOLDER = """
import fcntl, subprocess, sys, time
lock = open(sys.argv[1], "a")
if sys.argv[2] == "holds":
    fcntl.flock(lock, fcntl.LOCK_EX)
print(subprocess.Popen(["sleep", "30"], start_new_session=True).pid, flush=True)
time.sleep(30)
"""


def test_seizing_kills_the_holder_and_its_children_but_nobody_else_and_only_once_that_is_agreed(machine):
    begin(machine, 60)
    words = [sys.executable, "-c", HOLDER, machine.layout.run / "lock"]
    started = [subprocess.Popen([*words, what], stdout=subprocess.PIPE) for what in ("waits", "holds")]
    waiter, holder = ([each.pid, int(each.stdout.readline())] for each in started)

    def refuse():
        raise HearthError("No.")

    try:
        with pytest.raises(HearthError, match="No"), seize(machine, refuse):
            pass
        assert processes.alive(holder) == holder
        with seize(machine, lambda: None) as replaced:
            assert replaced.run == "first"
        while processes.alive(holder) and started[0].poll() is None:
            time.sleep(0.01)
        assert processes.alive([*waiter, *holder]) == waiter
    finally:
        processes.kill(processes.alive([*waiter, *holder]))
        for each in started:
            each.communicate()


@pytest.mark.parametrize(("seconds", "approved", "message"), [(-1, "first", "expired"), (60, "other", "not other")])
def test_only_the_waiting_change_can_be_approved(machine, seconds, approved, message):
    begin(machine, seconds, pending=True)
    with pytest.raises(HearthError, match=message):
        promote.approve(machine, Caller("second", "host"), Approve(approved))


def test_a_change_that_the_released_version_left_waiting_can_be_approved(machine):
    step = {"release": None, "routes": {}, "drop": []}
    steps = [
        {**step, "action": "approve", "title": "Hold the change for approval"},
        {**step, "action": "drain", "release": "a-1", "drop": ["a"], "title": "Drain", "retiring": True},
        {**step, "action": "commit", "title": "Commit generation 1"},
    ]
    stored = {
        "run": "first",
        "kind": "promotion",
        "target": {"number": 1, "services": {}},
        "steps": steps,
        "attempt": {},
        "done": 1,
    }
    stored.update(cursor={"began": 1.0}, deadline=time.monotonic() + 60, pending=True, approval_expiry=60)
    stored.update(idle_gpus=[], lives={"a-2": "1f"}, failed={}, failed_gates=[])
    path = machine.layout.run / "change.json"
    machine.disk.write_record(path, stored)
    opened = promote.approve(machine, Caller("first", "host"), Approve("first"))
    assert [(each["index"], each["action"]) for each in opened["steps"]] == [(1, "drain"), (2, "commit")]
    again = machine.disk.read_record(path)
    assert (again["format"], again["invocations"]) == (2, stored["lives"])
    assert all(old.items() <= new.items() for old, new in zip(steps, again["steps"]))
