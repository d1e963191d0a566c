import http.client
import json
import ssl
from contextlib import closing

import openai
import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import FOR_CALLERS

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.rig import CHAT, free_port, make_certificate, running

ASK = {"model": "llm"}


def test_each_alias_reaches_its_owner(router, engine):
    with EchoEngine("green") as green:
        router.route({"llm": engine.route(), "ocr": green.route()})
        for alias, owner in (("llm", "blue"), ("ocr", "green")):
            reply = router.call(body={"model": alias})
            assert (reply.json["engine"], reply.headers["X-Hearth-Release"]) == (owner, f"{owner}-r1")


@pytest.mark.parametrize("alias", ["other", "org/blue", "LLM", "llm:lora", "", "__proto__", "constructor"])
def test_an_unknown_alias_has_no_fallback(router, engine, alias):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{router.port}/v1", api_key="x", max_retries=0)
    with client, pytest.raises(openai.NotFoundError, match="Models here: llm") as caught:
        client.chat.completions.create(model=alias, messages=[])
    assert caught.value.code == "model_not_found"
    assert not engine.paths


def test_models_lists_aliases_with_their_windows(router, engine):
    router.route({"team/llm": engine.route(), "down": None})
    cards = router.call("/v1/models").json["data"]
    assert [(card["id"], card["max_model_len"]) for card in cards] == [("down", None), ("team/llm", 8192)]
    assert router.call("/v1/models/team/llm").json == cards[1]
    assert router.call("/v1/models/other").refusal == (404, "model_not_found")


def test_what_cannot_be_served_now_says_when_to_retry(router, engine):
    router.route({"llm": None, "dead": engine.route(port=free_port())})
    replies = {
        (503, "model_unavailable"): router.call(body=ASK),
        (502, "engine_unavailable"): router.call(body={"model": "dead"}),
    }
    chunked = router.call(body=iter([b'{"model":"dead"}']))
    Places.of(router.layout).table.unlink()
    replies[503, "no_routes"] = router.call(body=ASK)
    for expected, reply in [*replies.items(), ((502, "engine_unavailable"), chunked)]:
        assert (reply.refusal, reply.headers.get_all("Retry-After")) == (expected, ["5"])
    assert router.call("/v1/models").refusal == (503, "no_routes")


def test_a_silent_engine_times_out(engine):
    with running(timeout=1) as router:
        router.route({"llm": engine.route()})
        assert router.call(f"{CHAT}?hold=1", ASK).refusal == (504, "engine_timeout")


def test_inference_routes_pass_with_their_query(router):
    for path in FOR_CALLERS:
        assert router.call(f"{path}?beta=1", ASK).json["path"] == f"{path}?beta=1"
        assert router.call(f"{path}?beta=1", iter([b'{"model":"llm"}'])).json["path"] == f"{path}?beta=1"
    assert router.call(f"/flush_cache/..{CHAT}", ASK).json["path"] == CHAT
    assert router.call(CHAT).refusal == (405, "method_not_allowed")


@pytest.mark.parametrize(
    "path",
    [
        "/flush_cache",
        "/update_weights_from_disk",
        "/server_info",
        "/generate",
        "/metrics",
        "/v1/loads",
        f"{CHAT}/../../../flush_cache",
        f"{CHAT}%2f..%2f..%2f..%2fflush_cache",
        f"{CHAT}%0a",
        "/services/blue/flush_cache",
        "/_hearth/cut",
        "/_hearth/probe",
        "/_hearth/spool",
        "/_hearth/stamp",
    ],
)
def test_other_routes_never_reach_an_engine(router, engine, path):
    assert (router.call(path).status, router.call(path, ASK).status) == (404, 404)
    assert not engine.paths


def test_keys(router, engine):
    router.set_keys(["first", "s$c'o\"nd"])
    for headers in ({}, {"key": "wrong"}, {"key": "firs"}, {"key": "key-of-blue"}, {"Authorization": "first"}):
        assert router.call(body=ASK, **headers).refusal == (401, "invalid_api_key")
        assert router.call("/v1/models", **headers).status == 401
    assert not engine.paths
    for headers in ({"key": "first"}, {"key": "s$c'o\"nd"}, {"x_api_key": "first"}, {"Authorization": "bearer first"}):
        seen = router.call(body=ASK, **headers).json["headers"]
        assert (seen["Authorization"], seen["Connection"]) == ("Bearer key-of-blue", "close")
        assert "first" not in json.dumps(seen)
    router.route({"llm": engine.route(key=None)})
    assert "Authorization" not in router.call(body=ASK, key="first").json["headers"]


def test_losing_the_key_file_lets_nobody_in(router):
    Places.of(router.layout).keys.unlink()
    assert router.call(body=ASK).status == 401


def test_health_needs_no_key_and_follows_the_engines(router, engine):
    router.set_keys(["secret"])
    dead = engine.route(port=free_port())
    router.route({"dead": dead, "down": None, "llm": engine.route()})
    paths = ["/health", "/health/llm", "/health/dead", "/health/down", "/health/other"]
    assert [router.call(path).status for path in paths] == [200, 200, 503, 503, 503]
    router.route({"dead": dead})
    assert router.call("/health").status == 503


def test_tls_and_the_way_in_for_gates(tmp_path, engine):
    pair = make_certificate(tmp_path)
    with running(api_keys=["secret"], **pair) as router:
        router.route({"llm": engine.route()})
        trust = ssl.create_default_context(cafile=pair["tls_certificate"])
        with closing(http.client.HTTPSConnection("localhost", router.port, context=trust)) as connection:
            connection.request("POST", CHAT, json.dumps(ASK), {"Authorization": "Bearer secret"})
            assert json.load(connection.getresponse())["engine"] == "blue"
        assert router.call(body=ASK, key="secret").status == 400
        assert (api.public_url(router.layout), api.needs_key(router.layout)) == (
            f"https://127.0.0.1:{router.port}",
            True,
        )
        target = api.local_target(router.layout)
        port = int(target["url"].removeprefix("http://127.0.0.1:"))
        assert router.call(body=ASK, key=target["api_key"], port=port).status == 200
        assert router.call(body=ASK, port=port).status == 401
