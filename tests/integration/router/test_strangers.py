"""What a web page can do with a router that has no keys."""

import pytest

from tests.integration.router.rig import CHAT, free_port, make_certificate, running

ASK, PAGE, FOREIGN = b'{"model":"llm"}', "https://chat.example.com", (403, "foreign_host_or_origin")
METRICS = free_port()


@pytest.fixture(scope="module")
def keyless():
    with running(admin_keys=["admin"], cors_origins=[PAGE], metrics_port=METRICS) as router:
        yield router


@pytest.fixture
def router(keyless, engine):
    keyless.set_keys([], ["admin"])
    keyless.route({"llm": engine.route()})
    return keyless


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": name} for name in ("page.example:8000", "gpu1", "0.0.0.0", "10.0.0.1", "[::2]", "notlocalhost")),
        *({"Host": name} for name in ("localhost.page.example", "127.0.0.1.page.example")),
        *({"Origin": origin} for origin in ("http://page.example", "null", "http://localhost:3000", f"{PAGE}.org")),
        {"Host": "page.example", "Origin": "http://page.example"},
        {"Host": "page.example", "Origin": PAGE},
    ],
    ids=str,
)
def test_a_foreign_name_or_page_gets_nothing(router, engine, headers):
    for body in (ASK, iter([ASK])):
        assert router.call(body=body, **headers).refusal == FOREIGN
    for path in ("/v1/models", "/v1/models/llm", "/health", "/services/blue/server_info"):
        assert router.call(path, key="admin", **headers).refusal == FOREIGN
    for path in ("/metrics", "/metrics/blue", "/targets"):
        assert router.call(path, port=METRICS, **headers).refusal == FOREIGN
    assert not engine.paths


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": name} for name in ("localhost", "LocalHost.:9000", "llm.localhost", "127.0.0.2:1", "[::1]:8000")),
        {"Origin": PAGE},
        {"Host": "localhost:9000", "Origin": "http://localhost:9000"},
    ],
    ids=str,
)
def test_loopback_names_and_named_pages_are_served(router, headers):
    assert [router.call(body=body, **headers).status for body in (ASK, iter([ASK]))] == [200, 200]
    assert router.call("/health", **headers).status == 200


def test_keys_lift_the_rule_with_no_reload(router):
    router.set_keys(["caller"])
    assert router.call(body=ASK, key="caller", Host="gpu1", Origin="http://page.example").status == 200


def test_allow_open_lifts_it(engine):
    with running(allow_open=True) as router:
        router.route({"llm": engine.route()})
        assert router.call(body=ASK, Host="gpu1", Origin="http://page.example").status == 200


def test_it_holds_on_the_local_port_beside_tls(tmp_path):
    local = free_port()
    with running(local_port=local, **make_certificate(tmp_path)) as router:
        assert router.call(CHAT, ASK, port=local, Host="page.example").refusal == FOREIGN
