"""Sleeping and waking the engine double, in a process of its own, on a stand-in card. Only systemd is stood in for."""

import os
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.guard.watchdog import Watchdog
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import servers
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.machine import Server
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions import standby
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import sleepers
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.keys import key_file
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.sleep import EVERYTHING, FLAGS

from tests.doubles.gpu.rig import Rig
from tests.unit.agent.samples import machine_in, release

DOUBLE = Path(__file__).parents[3] / "doubles/engine.py"
DEEP = sleepers.Rest(successor="next", tags=EVERYTHING, copy=1, stays=2_500_000_000)
SAVING = [f"--{flag}" for flag in FLAGS]


@pytest.fixture
def start(tmp_path, monkeypatch):
    rig = Rig(tmp_path / "root", monkeypatch)
    (card,), machine, processes = rig.install(1), machine_in(tmp_path), []

    def started(*flags, **args):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        engine = release(port=port, gpus=[card], args=args)
        engine.checkpoints["model"]["path"] = None
        config = tmp_path / "config.yaml"
        config.write_text(key_file({}, engine.key))
        words = [
            DOUBLE,
            "--port",
            str(port),
            "--served-model-name",
            engine.served_name,
            "--config",
            str(config),
            *flags,
        ]
        process = subprocess.Popen([sys.executable, *words], env={**os.environ, "CUDA_VISIBLE_DEVICES": card})
        processes.append(process)
        monkeypatch.setattr(
            servers, "inspect", lambda _: Server("running" if process.poll() is None else "failed", "1")
        )
        monkeypatch.setattr(servers, "pids", lambda _: [process.pid])
        while not machine.engines.is_ready(engine):
            assert process.poll() is None
            time.sleep(0.05)
        return SimpleNamespace(machine=machine, release=engine, process=process, rig=rig, card=card)

    yield started
    rig.close()
    for process in processes:
        process.kill()
        process.wait()


def test_a_sleeper_frees_its_card_gets_no_probe_and_wakes(start):
    it = start(*SAVING)
    standby.rest(it.machine, it.release, DEEP)
    sleepers.until_free(it.machine, [it.card])
    assert Watchdog(it.machine).judge(it.release, servers.inspect(it.release)) is None
    standby.wake(it.machine, it.release)
    assert sleepers.load(it.machine) == {} and it.process.poll() is None


def test_a_stranger_beside_a_sleeper_is_noticed(start):
    it = start(*SAVING)
    standby.rest(it.machine, it.release, DEEP)
    it.rig.hold(it.card)
    it.machine.config = replace(it.machine.config, stop_timeout=0)
    with pytest.raises(HearthError, match="Stop what holds the rest"):
        standby.wake(it.machine, it.release)


@pytest.mark.parametrize("flags", [[], [*SAVING, "--fault", "sleep_frees_nothing"]])
def test_a_sleep_that_frees_nothing_fails(start, flags):
    it = start(*flags)
    with pytest.raises(HearthError, match="is still in use"):
        standby.rest(it.machine, it.release, DEEP)


@pytest.mark.parametrize(
    ("awake", "left", "stays_asleep"), [(136.6e9, 4.8e9, True), (136.6e9, 10e9, False), (22e9, 4.8e9, False)]
)
def test_an_engine_that_had_more_may_leave_more_than_was_expected(start, monkeypatch, awake, left, stays_asleep):
    """The first is the example's service on an H200."""
    it, readings = start(*SAVING), iter([awake, left])
    monkeypatch.setattr(sleepers, "memory_in_use", lambda *_: {it.card: int(next(readings))})
    with nullcontext() if stays_asleep else pytest.raises(HearthError, match="is still in use"):
        standby.rest(it.machine, it.release, DEEP)
    assert (sleepers.load(it.machine)[it.release.id].phase == "resting") is stays_asleep


def test_a_busy_engine_is_not_asked_to_sleep(start, monkeypatch):
    it = start(*SAVING, "--fault", "stop_generating")
    body = b'{"messages": [{"role": "user", "content": "Hello"}]}'
    head = (
        f"POST /v1/chat/completions HTTP/1.1\r\nAuthorization: Bearer {it.release.key}\r\nContent-Length: {len(body)}"
    )
    monkeypatch.setattr(servers, "requests_in_flight", lambda _port: 0)  # as with a transfer of its cache
    with socket.create_connection(("127.0.0.1", it.release.port)) as caller:
        caller.sendall(head.encode() + b"\r\n\r\n" + body)
        while it.machine.engines.becomes_idle(it.release):
            time.sleep(0.02)
        with pytest.raises(HearthError, match="still busy"):
            standby.rest(it.machine, it.release, DEEP)
        assert it.process.poll() is None


@pytest.mark.parametrize(
    ("fault", "cause"), [("wake_dies", "no answer"), ("wake_stalls", "no answer within 1 s"), ("wakes_wrong", "alive")]
)
def test_a_bad_wake_fails_and_leaves_its_record(start, fault, cause):
    it = start(*SAVING, "--fault", fault)
    standby.rest(it.machine, it.release, DEEP)
    it.machine.config = replace(it.machine.config, stall_timeout=1 if fault == "wake_stalls" else 300)
    with pytest.raises(HearthError, match=cause):
        standby.wake(it.machine, it.release)
    assert sleepers.load(it.machine)[it.release.id].phase == "waking"


@pytest.mark.parametrize("arrived", [False, True])
@pytest.mark.parametrize("call", ["sleep", "wake"])
def test_after_an_interruption_no_request_is_sent_that_would_kill_it(start, monkeypatch, call, arrived):
    it = start(*SAVING)
    real = getattr(it.machine.engines, call)

    def interrupted(*arguments):
        if arrived:
            real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(it.machine.engines, call, interrupted)
        standby.rest(it.machine, it.release, DEEP)
        standby.wake(it.machine, it.release)
    if not arrived:  # the cards look the same after a request that arrived and did nothing
        with pytest.raises(HearthError, match="a second could kill it" if call == "wake" else "may or may not"):
            standby.wake(it.machine, it.release)
    else:
        standby.wake(it.machine, it.release)
    assert it.process.poll() is None


@pytest.mark.parametrize("mistake", ["probed asleep", "woken awake"])
def test_the_double_dies_as_sglang_does(start, mistake):
    """Both are read from the source of SGLang, which cannot sleep on a CPU."""
    it = start(*SAVING)
    if mistake == "probed asleep":
        it.machine.engines.sleep(it.release, EVERYTHING, 30)
        assert not it.machine.engines.is_ready(it.release)
    else:
        with pytest.raises(HearthError):
            it.machine.engines.wake(it.release, EVERYTHING, 30)
    it.process.wait(30)
