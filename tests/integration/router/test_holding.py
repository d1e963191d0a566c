"""Callers that wait in the router while their alias has no owner."""

import hashlib
import json
import select
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places

from tests.integration.router.rig import CHAT, free_port, running

ASK = b'{"model":"llm"}'
LARGE = json.dumps({"model": "llm", "image": "A" * (1 << 20)}).encode()
UNAVAILABLE = (503, "model_unavailable")


def held(router):
    """Each held caller has two connections on the holding socket, which also has its listener there."""
    lines = Path("/proc/net/unix").read_text().splitlines()
    return (sum(line.endswith(str(Places.of(router.layout).hold_socket)) for line in lines) - 1) / 2


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait(router, body=ASK, path=CHAT):
    """A connection whose request the router now holds."""
    before, connection = held(router), router.connect()
    connection.request("POST", path, body)
    until(lambda: held(router) >= before + 1)
    return closing(connection)


def has_answer(connection):
    return bool(select.select([connection.sock], [], [], 0)[0])


@pytest.fixture
def router(router):
    until(lambda: held(router) == 0)
    router.route({"llm": None}, held=["llm"])
    return router


@pytest.mark.parametrize("wrap", [bytes, lambda body: iter([body])], ids=["sized", "chunked"])
def test_a_held_request_reaches_the_next_owner_whole(router, engine, wrap):
    alias = 'org/模型 %20&"x'
    body = b'{"seed":12345678901234567890,"a":"\xff%s","model":%%s}' % (b"a" * 2_000_000)
    router.route({alias: None}, held=[alias])
    with wait(router, wrap(body % json.dumps(alias).encode()), "/v1/completions?x=1") as connection:
        router.route({alias: engine.route()})
        reply = connection.getresponse()
        seen = json.load(reply)
    assert seen["sha256"] == hashlib.sha256(body % b'"org/blue"').hexdigest()
    assert (seen["path"], seen["headers"]["Authorization"]) == ("/v1/completions?x=1", "Bearer key-of-blue")
    assert (reply.status, reply.headers["X-Hearth-Release"]) == (200, "blue-r1")


def test_a_held_stream_is_not_buffered_and_can_be_cancelled(router, engine):
    with wait(router, path=f"{CHAT}?tokens=2&hold=1") as connection:
        router.route({"llm": engine.route()})
        with connection.getresponse() as reply:
            assert reply.readline().startswith(b"data: {")
    assert engine.hung_up.wait(10)


def test_meanwhile_health_fails_and_other_aliases_go_on(router, engine):
    router.route({"llm": None, "other": engine.route(), "down": None}, held=["llm"])
    with wait(router) as connection:
        assert [router.call(f"/health/{alias}").status for alias in ("llm", "other")] == [503, 200]
        assert router.call(body={"model": "other"}).status == 200
        assert router.call(body={"model": "down"}).refusal == UNAVAILABLE
        assert not has_answer(connection)
        router.route({})


@pytest.mark.parametrize("routes", [{"llm": None}, {}], ids=["unrouted", "gone"])
def test_giving_up_on_the_alias_refuses_those_who_wait(router, routes):
    with wait(router) as connection:
        router.route(routes)
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["error"]["code"], reply.headers["Retry-After"]) == (*UNAVAILABLE, "5")


def test_a_dead_next_owner_gets_the_usual_error(router, engine):
    with wait(router) as connection:
        router.route({"llm": engine.route(port=free_port())})
        assert json.load(connection.getresponse())["error"]["code"] == "engine_unavailable"


def test_a_caller_waits_no_longer_than_the_limit():
    with running(hold_timeout=1) as router:
        router.route({"llm": None}, held=["llm"])
        began = time.monotonic()
        assert router.call(body=ASK).refusal == UNAVAILABLE
        assert time.monotonic() - began >= 0.9


@pytest.mark.parametrize(
    "limits",
    [{"max_held_requests": 2, "max_held_large_requests": 1}, {"max_requests": 5, "max_large_requests": 3}],
    ids=["its own", "half of the general ones"],
)
def test_limits_of_number_and_memory_and_a_place_freed_by_hanging_up(engine, limits):
    with running(**limits) as router, ExitStack() as stack:
        router.route({"llm": None, "other": engine.route()}, held=["llm"])
        first = stack.enter_context(wait(router, LARGE))
        assert router.call(body=LARGE).refusal == UNAVAILABLE
        until(lambda: held(router) == 1)  # the refused one closes just after its answer
        with wait(router, path=f"{CHAT}?gone=1"):
            assert router.call(body=ASK).refusal == UNAVAILABLE
            assert router.call(body={"model": "other"}).status == 200
        until(lambda: held(router) == 1)
        last = stack.enter_context(wait(router))
        router.route({"llm": engine.route()})
        assert [each.getresponse().status for each in (first, last)] == [200, 200]
        until(lambda: held(router) == 0)
    assert engine.paths == [CHAT] * 3


def test_any_number_may_hang_up_and_leave_nothing_behind(engine, capfd):
    with running(max_held_requests=2) as router:
        router.route({"llm": None}, held=["llm"])
        for _caller in range(12):
            with wait(router):
                pass
            until(lambda: held(router) == 0)
        with wait(router) as last:
            router.route({"llm": engine.route()})
            assert last.getresponse().status == 200
    assert [line for line in capfd.readouterr().err.splitlines() if "[notice]" not in line] == []
