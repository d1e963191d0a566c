"""SGLang's own routes, web pages, and renewed certificates."""

import hashlib
import http.client
import shutil
import ssl
from contextlib import closing

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.certificate import renew_certificate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.routes import refused_paths

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.rig import CHAT, make_certificate, running

ASK, PAGE = b'{"model":"llm"}', "https://chat.example.com"
ALLOW = "Access-Control-Allow-Origin"


@pytest.fixture(scope="module")
def opened():
    with running(admin_keys=["admin"], cors_origins=["HTTPS://Chat.example.com:443/", "http://[::1]:3000"]) as router:
        yield router


@pytest.fixture
def router(opened, engine):
    opened.set_keys(["caller"], ["admin"])
    opened.route({"llm": engine.route()})
    return opened


def test_a_services_own_routes_follow_its_engine(router, engine):
    body = b'{"model":"other","text":"' + b"a" * 3_000_000 + b'"}'
    for sent in (body, iter([body])):
        seen = router.call("/services/blue/generate?a=1", sent, key="admin").json
        assert (seen["path"], seen["sha256"]) == ("/generate?a=1", hashlib.sha256(body).hexdigest())
        assert seen["headers"]["Authorization"] == "Bearer key-of-blue"
    with EchoEngine("green") as green:
        router.route({"llm": green.route(service="blue")})
        assert router.call("/services/blue/server_info", key="admin").headers["X-Hearth-Release"] == "green-r1"
        assert green.paths == ["/server_info"]
    for name in ("green", "__proto__"):
        assert router.call(f"/services/{name}/flush_cache", key="admin").refusal == (503, "service_unavailable")


def test_the_two_kinds_of_key_are_separate(router, engine):
    assert router.call(body=ASK, key="admin").status == 401
    assert router.call("/services/blue/a%0d%0aX:%20y", key="admin").status == 401
    for callers in (["caller"], []):
        router.set_keys(callers, ["admin"])
        for key in ("", "caller", "key-of-blue", api.local_target(router.layout)["api_key"]):
            assert router.call("/services/blue/flush_cache", b"", key=key).refusal == (401, "invalid_api_key")
    assert not engine.paths


def preflight(router, origin):
    with closing(router.connect()) as connection:
        asked = {"Origin": origin, "Access-Control-Request-Headers": "authorization,x-stainless-os"}
        connection.request("OPTIONS", CHAT, headers={**asked, "Access-Control-Request-Method": "POST"})
        return connection.getresponse()


@pytest.mark.parametrize("origin", [PAGE, "http://[::1]:3000"])
def test_a_named_page_may_ask_and_read_answers_and_errors(router, origin):
    allowed = preflight(router, origin)
    assert (allowed.status, allowed.headers[ALLOW]) == (204, origin)
    assert allowed.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    assert "POST" in allowed.headers["Access-Control-Allow-Methods"]
    calls = [(ASK, "caller", 200), (iter([ASK]), "caller", 200), (ASK, "", 401), (b'{"model":"x"}', "caller", 404)]
    for body, key, status in calls:
        reply = router.call(body=body, key=key, Origin=origin)
        assert (reply.status, reply.headers.get_all(ALLOW)) == (status, [origin])
        assert "Origin" in reply.headers.get_all("Vary")


@pytest.mark.parametrize(
    "origin", [f"{PAGE}.example.org", "https://chat-example.com", "http://chat.example.com", "null"]
)
def test_no_other_page_may_though_the_engine_allows_all(router, origin):
    refused, answered = preflight(router, origin), router.call(body=ASK, key="caller", Origin=origin)
    assert (refused.status, refused.headers[ALLOW]) == (401, None)
    assert (answered.status, answered.headers[ALLOW]) == (200, None)


def test_a_renewal_is_taken_up_once_whole_and_closes_no_connection(tmp_path):
    first, second = make_certificate(tmp_path), make_certificate(tmp_path, "next")
    old, new = (ssl.create_default_context(cafile=pair["tls_certificate"]) for pair in (first, second))

    def answers(connection):
        connection.request("GET", "/health")
        return bool(connection.getresponse().read())

    with running(**first) as router:

        def trusting(context):
            return closing(http.client.HTTPSConnection("localhost", router.port, context=context))

        assert not renew_certificate(router.places)
        shutil.copy(second["tls_certificate"], first["tls_certificate"])
        router.route({})
        with pytest.raises(HearthError, match="not a certificate and its key"):
            renew_certificate(router.places)
        with trusting(old) as kept, trusting(new) as fresh:
            assert answers(kept)
            shutil.copy(second["tls_key"], first["tls_key"])
            assert renew_certificate(router.places)
            assert answers(fresh) and answers(kept)
        assert not renew_certificate(router.places)


def test_a_revoked_key_fails_on_a_connection_that_it_kept_alive(router):
    def status(connection, path, key):
        connection.request("POST", path, ASK, {"Authorization": f"Bearer {key}"})
        with connection.getresponse() as reply:
            return reply.read() and reply.status

    calls = [(CHAT, "caller"), ("/services/blue/generate", "admin")]
    with closing(router.connect()) as connection:
        assert [status(connection, *call) for call in calls] == [200, 200]
        kept = connection.sock
        assert api.set_keys(router.layout, {"api_keys": ["next"]}, False)[0]
        assert [status(connection, *call) for call in calls] == [401, 401]
        assert connection.sock is kept


def test_a_route_whose_gate_is_skipped_is_closed(router, engine):
    router.route({"llm": engine.route(closed=["/v1/messages"])})
    assert router.call("/v1/messages", ASK, key="caller").refusal == (400, "route_not_proven")
    assert router.call(body=ASK, key="caller").status == 200
    assert engine.paths == [CHAT]


def test_a_previews_key_alone_reaches_its_routes_and_only_while_it_lasts(router, engine):
    router.route({"llm": engine.route(release="live")})
    with api.preview(router.layout, {"llm": engine.route(release="candidate")}) as key:
        for body in (ASK, iter([ASK])):
            assert router.call(body=body, key=key).headers["X-Hearth-Release"] == "candidate"
        assert router.call(body=ASK, key="caller").headers["X-Hearth-Release"] == "live"
        assert router.call(body=ASK, key=key[:-1]).status == 401
        assert router.call("/services/blue/server_info", key=key).status in (401, 403)
    assert router.call(body=ASK, key=key).status == 401


def test_a_route_that_could_crash_the_engine_is_refused_for_every_caller(router, engine):
    router.route({"llm": engine.route(refused=refused_paths("0.5.11", "chat"))})
    for path in ("/v1/score", "/v1/%73core?a=1", "/v1//rerank"):
        for body in (ASK, iter([ASK])):
            assert router.call(path, body, key="caller").refusal == (400, "route_not_supported")
    assert router.call("/services/blue/v1/score", ASK, key="admin").refusal == (400, "route_not_supported")
    assert router.call(body=ASK, key="caller").status == 200
    assert engine.paths == [CHAT]
