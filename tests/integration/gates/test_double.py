"""The engine double as a process: its command line, its life cycle and its switches."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.doubles.engine_contract import differences, sleep_and_wake
from tests.unit.gpu.test_suite_record import STAGES

ENGINE = Path(__file__).resolve().parents[2] / "doubles/engine.py"
ESSAY = {"model": "m", "messages": [{"role": "user", "content": "Write an essay."}], "max_tokens": 200, "stream": True}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def send(port, path, body=None, key=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    headers = {"Connection": "close", **({"Authorization": f"Bearer {key}"} if key else {})}
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    return connection


def ask(port, path, body=None, key=None):
    with closing(send(port, path, body, key)) as connection:
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")


def until(condition):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if condition():
                return
        time.sleep(0.05)
    pytest.fail("It never happened.")


@pytest.fixture
def start():
    processes = []

    def launch(*flags, port=None, health=200, **env):
        port = port or free_port()
        command = [sys.executable, ENGINE, "serve", "--port", str(port), *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        processes.append(subprocess.Popen(command, env={**os.environ, **env}, text=True, **pipes))
        if health:
            until(lambda: ask(port, "/health")[0] == health)
        return processes[-1], port

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def test_flags_and_config_come_back_resolved(start, tmp_path):
    (tmp_path / "key.yaml").write_text('api-key: "12:3"\n')
    _process, port = start("--config", str(tmp_path / "key.yaml"), "--tp", "2", "--unheard-of", "a b", "--bare")
    assert ask(port, "/server_info")[0] == 401
    info = ask(port, "/server_info", key="12:3")[1]
    assert (info["tp_size"], info["ep_size"], info["unheard_of"], info["bare"]) == (2, 1, "a b", True)
    assert ask(port, "/double/faults", {"faults": ["no_such_fault"]})[0] == 400
    ask(port, "/double/faults", {"faults": ["silent_override"]})
    assert ask(port, "/server_info", key="12:3")[1]["ep_size"] == 8


def test_sigterm_drains_and_a_used_port_is_refused(start):
    process, port = start(DOUBLE_TOKEN_SECONDS="0.005")
    second, _port = start(port=port, health=None)
    assert second.wait(30) == 1
    assert "address already in use" in second.stdout.read()
    reply = send(port, "/v1/chat/completions", ESSAY).getresponse()
    process.terminate()
    assert reply.read().endswith(b"data: [DONE]\n\n")
    assert process.wait(30) == 0


def test_a_stuck_engine_is_healthy_and_notices_a_hang_up(start):
    process, port = start("--fault", "ignore_sigterm", DOUBLE_FAULTS="stop_generating")
    process.terminate()
    with closing(send(port, "/v1/chat/completions", ESSAY)):
        until(lambda: ask(port, "/double/state")[1]["in_flight"] == 1)
        assert ask(port, "/health")[0] == 200
    until(lambda: ask(port, "/double/state")[1]["hangups"] == 1)


def test_crashes_and_hangs(start):
    hung, hung_port = start("--fault", "hang_on_start", health=None)
    crashed, _port = start("--fault", "crash_on_start", health=None, DOUBLE_START_SECONDS="0.2")
    assert crashed.wait(30) == 1
    assert re.search(r"(?s)Loading.*out of memory", crashed.stdout.read())
    process, port = start("--fault", "crash_on_first_request")
    with pytest.raises(ConnectionError):
        ask(port, "/v1/chat/completions", ESSAY)
    assert process.wait(30) == 0
    assert hung.poll() is None
    with pytest.raises(ConnectionRefusedError):
        ask(hung_port, "/health")


def test_rank_0_is_ready_only_with_its_peers(start):
    nodes = ("--nnodes", "2", "--dist-init-addr", f"127.0.0.1:{free_port()}")
    _first, port = start(*nodes, health=503)
    _second, other = start(*nodes, "--node-rank", "1")
    until(lambda: ask(port, "/health")[0] == 200)
    assert ask(other, "/v1/models")[0] == 404


def test_it_sleeps_wakes_and_dies_of_a_second_wake_as_on_a_gpu(start):
    process, port = start("--enable-memory-saver", "--admin-api-key", "k")
    ours, real = sleep_and_wake(f"http://127.0.0.1:{port}", "m", "k"), STAGES["standby"]["replies"]
    assert ours["wake-again"] is real["wake-again"] is None and process.wait(30) is not None
    assert ours["flush"]["status"] == real["flush"]["status"] and real["flush"]["body"].startswith(
        ours["flush"]["body"]
    )
    assert [found for name in ("sleep", "wake", "chat") for found in differences(ours[name], real[name])] == []


def test_it_can_end_an_orderly_stop_as_on_a_gpu(start):
    process, _port = start("--fault", "kills_itself")
    process.terminate()
    assert process.wait(30) == -int(STAGES["stop"]["ExecMainStatus"])
