"""The balancer in front of three real routers: a and b serve `llm`, and c serves `embed`."""

import hashlib
import json
import os
import signal
import socket
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import FOR_CALLERS

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.balancing import balancing
from tests.integration.router.rig import CHAT, free_port, running
from tests.integration.router.test_holding import held, until

KEY, LIMITED = "everyone", "limited"
KEYS = [KEY, {"name": "batch", "key": LIMITED, "aliases": ["llm"], "max_requests": 2}]
ALIASES = {"a": "llm", "b": "llm", "c": "embed"}


class Fleet:
    def __init__(self, stack):
        self.engines = {name: stack.enter_context(EchoEngine(name)) for name in ALIASES}
        self.routers = {name: stack.enter_context(running(api_keys=KEYS)) for name in ALIASES}
        self.metrics_port = free_port()
        self.balancer = stack.enter_context(balancing(self.routers, api_keys=KEYS, metrics_port=self.metrics_port))

    def mend(self):
        for name, alias in ALIASES.items():
            self.routers[name].route({alias: self.engines[name].route()})
            self.routers[name].places.out_of_service.unlink(missing_ok=True)
        self.balancer.await_ready("llm", "ab")
        self.balancer.await_ready("embed", "c")

    def chat(self, topic, turns=0, path=CHAT, model="llm", key=KEY):
        messages = [{"role": "user", "content": f"Topic {topic}"}, *[{"role": "assistant", "content": "x"}] * turns]
        return self.balancer.call(path, {"model": model, "messages": messages}, key)

    def answerers(self, turns=0):
        """For each of 24 conversations, its engine or else its status."""
        replies = [self.chat(topic, turns) for topic in range(24)]
        return [reply.json["engine"] if reply.status == 200 else reply.status for reply in replies]

    def topic_of(self, name):
        return self.answerers().index(name)

    def begin(self, topic, query, key=KEY):
        connection = self.balancer.connect()
        body = json.dumps({"model": "llm", "messages": [{"role": "user", "content": f"Topic {topic}"}]})
        connection.request("POST", f"{CHAT}?{query}", body, {"Authorization": f"Bearer {key}"})
        return closing(connection)


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def shared_fleet():
    with ExitStack() as stack:
        yield Fleet(stack)


@pytest.fixture
def fleet(shared_fleet):
    shared_fleet.mend()
    return shared_fleet


def test_conversations_are_spread_and_each_stays_on_its_host(fleet):
    first = fleet.answerers()
    assert set(first) == {"a", "b"} and fleet.answerers(turns=3) == first


def test_requests_of_no_conversation_take_turns_at_the_hosts_that_have_the_alias(fleet):
    replies = [fleet.balancer.call("/v1/completions", {"model": "llm", "prompt": "x"}, KEY) for _request in range(30)]
    assert set(Counter(reply.headers["X-Hearth-Host"] for reply in replies)) == {"a", "b"}


@pytest.mark.parametrize("wrap", [bytes, lambda body: iter([body])], ids=["sized", "chunked"])
def test_every_route_passes_with_its_bytes_and_its_query(fleet, wrap):
    for path in FOR_CALLERS:
        body = b'{"seed":12345678901234567890,"new":"\xff%s","model":%%s}' % (b"a" * (path == CHAT) * 3_000_000)
        reply = fleet.balancer.call(f"{path}?x=1", wrap(body % b'"embed"'), X_Api_Key=KEY, Anthropic_Beta="y")
        assert reply.json["sha256"] == hashlib.sha256(body % b'"org/c"').hexdigest()
        assert (reply.json["path"], reply.json["headers"]["Anthropic-Beta"]) == (f"{path}?x=1", "y")
        assert (reply.headers["X-Hearth-Host"], reply.headers.get_all("X-Hearth-Release")) == ("c", ["c-r1"])


def test_it_lists_the_aliases_of_all_hosts_and_refuses_as_a_router_does(fleet):
    call = fleet.balancer.call
    listed = call("/v1/models", key=KEY).json["data"]
    assert [(card["id"], card["max_model_len"]) for card in listed] == [("embed", 8192), ("llm", 8192)]
    assert [call(path).status for path in ("/health", "/health/llm", "/health/none")] == [200, 200, 503]
    assert fleet.chat(0, key="wrong").refusal == (401, "invalid_api_key")
    assert fleet.chat(0, model="none").refusal == (404, "model_not_found")
    assert fleet.chat(0, model="embed", key=LIMITED).refusal == (404, "model_not_found")
    assert call("/services/a/flush_cache", b"{}", KEY).status == 404


def test_a_router_tells_its_aliases_only_to_one_who_has_a_keys_digest(fleet):
    ask = fleet.routers["a"].call
    assert ask("/_hearth/aliases").status == ask("/_hearth/aliases", X_Hearth_Digest="0" * 64).status == 401
    digest = hashlib.sha256(KEY.encode()).hexdigest()
    assert ask("/_hearth/aliases", X_Hearth_Digest=digest).json == {"llm": {"state": "ready", "context_length": 8192}}
    assert ask(body={"model": "llm"}, key=digest, X_Hearth_Digest=digest).status == 401


def test_a_stream_is_not_buffered_and_a_hang_up_reaches_the_engine(fleet):
    with fleet.begin(fleet.topic_of("a"), "tokens=2&hold=1") as connection, connection.getresponse() as reply:
        assert reply.readline().startswith(b"data: {")
    assert fleet.engines["a"].hung_up.wait(10)


def test_a_callers_limit_is_one_for_the_whole_fleet(fleet):
    with ExitStack() as stack:
        for name in "ab":
            connection = stack.enter_context(fleet.begin(fleet.topic_of(name), "tokens=2&hold=1", LIMITED))
            assert stack.enter_context(connection.getresponse()).status == 200
        refused = fleet.chat(0, key=LIMITED)
        assert refused.status == 429 and "batch" in refused.json["error"]["message"]
        assert fleet.chat(0).status == 200


@pytest.mark.parametrize("trouble", ["withdrawn", "held", "dropped", "engine died", "out of service"])
def test_a_host_that_cannot_begin_a_request_fails_none_even_before_the_prober_knows(fleet, trouble):
    before, router = fleet.answerers(), fleet.routers["a"]
    with frozen(fleet.balancer.prober.pid):
        if trouble == "out of service":
            router.places.out_of_service.write_text("{}")
        elif trouble == "engine died":
            router.route({"llm": fleet.engines["a"].route(port=free_port())})
        else:
            router.route({} if trouble == "dropped" else {"llm": None}, held=["llm"] * (trouble == "held"))
        assert set(fleet.answerers()) == {"b"}
    fleet.balancer.await_ready("llm", "b")
    fleet.mend()
    assert fleet.answerers() == before


def test_a_host_that_has_just_come_back_serves_before_the_prober_knows(fleet):
    fleet.routers["a"].route({"llm": None})
    fleet.balancer.await_ready("llm", "b")
    with frozen(fleet.balancer.prober.pid):
        fleet.routers["a"].route({"llm": fleet.engines["a"].route()})
        fleet.routers["b"].route({"llm": None})
        assert set(fleet.answerers()) == {"a"}


def test_an_alias_that_is_down_everywhere_gets_503_unless_a_host_holds_its_callers(fleet):
    for name in "ab":
        fleet.routers[name].route({"llm": None})
    fleet.balancer.await_ready("llm", "")
    refused = fleet.chat(0)
    assert (*refused.refusal, refused.headers.get_all("Retry-After")) == (503, "model_unavailable", ["5"])
    assert fleet.chat(0, path="/v1/messages").json["type"] == "error"
    assert [fleet.balancer.call(path).status for path in ("/health/llm", "/health")] == [503, 200]

    fleet.routers["b"].route({"llm": None}, held=["llm"])
    with fleet.begin(0, "") as connection:
        until(lambda: held(fleet.routers["b"]) == 1)
        fleet.routers["b"].route({"llm": fleet.engines["b"].route()})
        assert json.load(connection.getresponse())["engine"] == "b"


def test_a_request_that_an_engine_has_begun_goes_to_no_other(fleet):
    topic = fleet.topic_of("a")
    asked = fleet.engines["b"].paths.count(f"{CHAT}?crash=1")
    assert fleet.chat(topic, path=f"{CHAT}?crash=1").refusal == (502, "engine_unavailable")
    assert fleet.engines["b"].paths.count(f"{CHAT}?crash=1") == asked


def test_a_frozen_host_is_left_out_and_its_own_aliases_get_503(fleet):
    workers = [int(each.name) for name in "ac" for each in fleet.routers[name].workers()]
    with frozen(*workers):
        fleet.balancer.await_ready("llm", "b")
        fleet.balancer.await_ready("embed", "")
        assert set(fleet.answerers()) == {"b"} and "timed out" in fleet.balancer.problems()["a"]
        assert fleet.chat(0, model="embed").refusal == (503, "model_unavailable")
        until(lambda: b'host_up{host="a"} 0' in fleet.balancer.call("/metrics", port=fleet.metrics_port).body)


def test_a_frozen_engine_is_left_out_while_another_answers(fleet):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        stuck = fleet.engines["a"].route(port=deaf.getsockname()[1], release="stuck")
        fleet.routers["a"].route({"llm": stuck, "other": fleet.engines["a"].route()})
        fleet.balancer.await_ready("llm", "b")
        fleet.balancer.await_ready("other", "a")
        assert set(fleet.answerers()) == {"b"}


def test_a_dead_host_fails_no_request_even_before_the_prober_knows(fleet, engine):
    with ExitStack() as lifetime:
        doomed = lifetime.enter_context(running(api_keys=[KEY]))
        doomed.route({"llm": engine.route()})
        with balancing({"doomed": doomed, "b": fleet.routers["b"]}, api_keys=["not-on-the-hosts-yet", KEY]) as front:
            front.await_ready("llm", ["doomed", "b"])
            with frozen(front.prober.pid):
                lifetime.close()
                replies = [front.call(body={"model": "llm"}, key=KEY, X_Session_Id=str(n)) for n in range(24)]
            assert {reply.json["engine"] for reply in replies} == {"b"}
            front.await_ready("llm", "b")
