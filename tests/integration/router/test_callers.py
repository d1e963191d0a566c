"""Named keys: their aliases and limits, what is counted for them, and the shape of what refuses them."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places

from tests.integration.router.rig import CHAT, free_port, running
from tests.integration.router.test_holding import until, wait
from tests.integration.router.test_traffic import ASK, hold

MESSAGES = "/v1/messages"
KEYS = [
    {"name": "chat", "key": "c", "aliases": ["llm", "elsewhere"]},
    {"name": "batch", "key": "b", "max_requests": 2},
    "plain",
]


@pytest.fixture
def named(engine):
    port = free_port()
    with running(api_keys=KEYS, metrics_port=port, max_body_mb=1, timeout=30) as router:
        router.route({"llm": engine.route(), "private": engine.route()})
        router.metrics_port = port
        yield router


def samples(router, name):
    text = router.call("/metrics", port=router.metrics_port).body.decode()
    found = re.findall(rf"^{name}{{(.*)}} (\S+)$", text, re.M)
    return {tuple(re.findall(r'="(.*?)"', labels)): float(value) for labels, value in found}


def counted(router, total):
    """A request is counted just after its caller has the answer."""
    until(lambda: sum(samples(router, "hearth_requests_total").values()) >= total)
    return samples(router, "hearth_requests_total")


def tickets(router):
    return len(list(Places.of(router.layout).runtime.glob("tickets-*/*")))


def test_a_key_sees_and_reaches_only_its_aliases(named, engine):
    for body in (b'{"model":"private"}', b'{"model":"pr\\u0069vate"}', iter([b'{"model":"private"}'])):
        reply = named.call(body=body, key="c")
        assert reply.refusal == (404, "model_not_found") and reply.json["error"]["message"].endswith("here: llm.")
    assert named.call("/v1/models/private", key="c").status == 404 and not engine.paths
    listed = {key: [each["id"] for each in named.call("/v1/models", key=key).json["data"]] for key in ("c", "plain")}
    assert listed == {"c": ["llm"], "plain": ["llm", "private"]}
    assert named.call(body=ASK, X_Api_Key="c").status == 200


@pytest.mark.parametrize(
    ("forged", "others"),
    [
        ('{"caller": "batch", "team": "a"}', {"team": "a"}),
        ('{"c\\u0061ller": "batch", "odd": "\\ud800", "deep": [[1]], "n": 1e999}', {"n": "Infinity"}),
        ("not json", {}),
        ('"text"', {}),
        ("null", {}),
    ],
)
def test_the_engine_gets_the_keys_name_whatever_the_caller_claims(router, forged, others):
    router.set_keys(KEYS)
    for body, key, caller in ((ASK, "c", "chat"), (iter([ASK]), "c", "chat"), (ASK, "plain", "")):
        headers = router.call(body=body, key=key, X_Custom_Labels=forged).json["headers"]
        (sent,) = [value for name, value in headers.items() if name.lower() == "x-custom-labels"]
        assert json.loads(sent) == {**others, "caller": caller}


def test_a_limit_is_the_keys_own_and_changes_with_no_reload(named, engine):
    with ExitStack() as held:
        held.enter_context(hold(named, engine, key="b"))
        held.enter_context(hold(named, engine, iter([ASK]), key="b"))
        refused = named.call(body=ASK, key="b")
        assert (refused.refusal, refused.headers["Retry-After"]) == ((429, "too_many_requests"), "5")
        assert "caller batch is at its limit of requests in flight, 2." in refused.json["error"]["message"]
        assert [named.call(body=iter([ASK]), key=key).status for key in "bc"] == [429, 200]
        named.set_keys([{**KEYS[1], "max_requests": 3}], max_requests_per_key=1)
        assert named.call(body=ASK, key="b").status == 200
    until(lambda: tickets(named) == 0)


def test_a_burst_never_passes_the_limit(named, engine):
    with ThreadPoolExecutor(24) as pool:
        calls = [pool.submit(named.call, f"{CHAT}?hold=1", ASK, "b") for _ in range(24)]
        until(lambda: sum(call.done() for call in calls) + len(engine.paths) == 24)
        engine.release.set()
    assert 1 <= len(engine.paths) <= 2
    assert sum(call.result().status == 429 for call in calls) == 24 - len(engine.paths)


def test_crashed_workers_keep_no_place_and_lose_no_count(named, engine):
    for _ in range(8):
        named.call(body=ASK, key="c")
    counted(named, 8)
    with hold(named, engine, key="b"), hold(named, engine, key="b"):
        workers = named.workers()
        for worker in workers:
            os.kill(int(worker.name), signal.SIGKILL)
        until(lambda: not any(worker.exists() for worker in workers))
    assert [named.call(body=ASK, key=key).status for key in "bcc"] == [200, 200, 200]
    assert counted(named, 11) == {("llm", "chat", "200"): 10, ("llm", "batch", "200"): 1}


def test_no_count_is_lost_under_load_or_over_reloads_and_files_do_not_pile_up(named):
    with ThreadPoolExecutor(8) as pool:
        for _ in range(4):
            assert set(pool.map(lambda _: named.call(body=ASK, key="c").status, range(50))) == {200}
            workers = named.workers()
            os.kill(named.pid, signal.SIGHUP)
            until(lambda workers=workers: not any(worker.exists() for worker in workers))
    assert counted(named, 200) == {("llm", "chat", "200"): 200}
    assert len(list(Places.of(named.layout).runtime.glob("counts-chat/*"))) <= len(workers)


def test_each_request_is_counted_once_under_labels_that_no_caller_chooses(named, engine):
    named.route({"llm": engine.route(), "private": None, "dead": engine.route(port=free_port())})
    for number in range(3):
        named.call(body={"model": f"made-up-{number}"}, key="plain")
        named.call(body=ASK, key=f"wrong-{number}")
    named.call("/health")
    named.call(body={"model": "private"}, key="b", X_Hearth_Balancer="first")  # it is tried on another host
    named.call(body={"model": "private"}, key="plain")
    named.call(body={"model": "dead"}, key="plain")
    named.call(body=iter([ASK]), key="c")
    named.call(body=b"", key="c", Content_Length=str(2 << 20))
    with hold(named, engine, key="c"):
        pass
    assert counted(named, 11) == {
        ("", "key-3", "404"): 3,
        ("", "unknown", "401"): 3,
        ("private", "key-3", "503"): 1,
        ("dead", "key-3", "502"): 1,
        ("llm", "chat", "200"): 1,
        ("", "chat", "413"): 1,
        ("llm", "chat", "499"): 1,
    }
    assert set(samples(named, "hearth_caller_last_request_timestamp_seconds")) == {("key-3",), ("unknown",), ("chat",)}


def test_the_first_byte_comes_after_the_engines_wait_and_before_the_stream_ends(named):
    began = time.monotonic()
    named.call(f"{CHAT}?wait=0.3&tokens=2&gap=0.5", ASK, "c")
    counted(named, 1)
    whole = time.monotonic() - began
    buckets = samples(named, "hearth_first_byte_seconds_bucket")
    assert [buckets["llm", "chat", "true", most] for most in ("0.25", "300", "+Inf")] == [0, 1, 1]
    assert 0.29 < samples(named, "hearth_first_byte_seconds_sum")["llm", "chat", "true"] < whole - 0.25


def test_a_held_request_is_counted_once(named, engine):
    named.set_keys([])
    named.route({"llm": None}, held=["llm"])
    with wait(named) as connection:
        named.route({"llm": engine.route()})
        assert connection.getresponse().status == 200
        assert counted(named, 1) == {("llm", "anyone", "200"): 1}
    assert samples(named, "hearth_first_byte_seconds_count") == {("llm", "anyone", "false"): 1}


@pytest.mark.parametrize("path", [MESSAGES, f"{MESSAGES}/count_tokens?beta=true"])
def test_errors_on_anthropics_routes_have_its_shape(named, engine, path):
    def kind(body, key="plain", **headers):
        reply = named.call(path, body, X_Api_Key=key, **headers)
        assert reply.json["type"] == "error" and reply.json["error"]["message"]
        return reply.status, reply.json["error"]["type"]

    named.route({"llm": engine.route(), "down": None, "dead": engine.route(port=free_port())})
    assert kind(b"[]") == (400, "invalid_request_error")
    assert kind(ASK, "wrong") == (401, "authentication_error")
    assert kind({"model": "other"}) == kind(iter([b'{"model":"other"}'])) == (404, "not_found_error")
    assert kind(None) == (405, "invalid_request_error")
    assert kind(b"", Content_Length=str(2 << 20)) == kind(iter([b" " * (1 << 20), ASK])) == (413, "request_too_large")
    assert kind({"model": "dead"}) == (502, "api_error")
    assert kind({"model": "down"}) == (503, "overloaded_error")
    with hold(named, engine, key="b"), hold(named, engine, key="b"):
        assert kind(ASK, "b") == (429, "rate_limit_error")
    assert list(named.call(body=ASK, key="wrong").json) == ["error"]
