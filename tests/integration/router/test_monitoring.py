"""The metrics, as a real Prometheus reads them."""

import json
import subprocess

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.rig import CHAT, free_port, running
from tests.rig.prometheus import dashboard_queries, scraping

ODD = 'a "b" \\ é'


@pytest.fixture
def monitored(engine):
    port = free_port()
    with running(metrics_port=port, api_keys=["secret"]) as router:
        router.route({"llm": engine.route(service="primary"), ODD: None})
        gates = [{"service": "primary", "gate": ODD, "passed": False, "blocking": True, "time": 1700000000.5}]
        api.write_metrics(router.layout, {"generation": 7, "aliases": ["llm", ODD], "gates": gates})
        yield router, port


def test_the_metrics_port_serves_nothing_else(monitored, engine):
    router, port = monitored
    paths = (CHAT, "/v1/models", "/server_info", "/metrics/primary/../../server_info", "/metrics/other")
    assert [router.call(path, port=port).status for path in paths] == [404, 404, 404, 404, 503]
    assert not engine.paths
    router.route({"llm": engine.route(), ODD: engine.route()})
    assert router.call(body={"model": ODD}, key="secret").status == 200
    text = router.call("/metrics", port=port).body
    assert b"key-of" not in text + router.call("/targets", port=port).body
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)


def test_prometheus_follows_a_service_across_releases(monitored, tmp_path):
    router, port = monitored
    with scraping(tmp_path, f"127.0.0.1:{port}") as prometheus, EchoEngine("green") as green:
        value, odd = prometheus.value, json.dumps(ODD, ensure_ascii=False)
        assert value("hearth_generation") == 7
        assert value(f'hearth_gate_passed{{service="primary",gate={odd}}}') == 0
        assert value(f"hearth_alias_routed{{alias={odd}}}") == 0
        assert value('sglang:num_running_reqs{service="primary",model_name="blue"}') == 3
        router.route({"llm": green.route(service="primary")})
        assert value('sglang:num_running_reqs{service="primary",model_name="green"}') == 3
        assert value('hearth_release_info{service="primary",release="green-r1"}') == 1
        for query in dashboard_queries().values():  # tests/real/ also requires data of each
            prometheus.query(query)


def test_an_engine_that_keeps_no_metrics_is_up_and_a_dead_one_is_not(monitored):
    router, port = monitored
    with EchoEngine() as engine:
        engine.keeps_metrics = False
        router.route({"a": engine.route(service="quiet"), "b": engine.route(service="dead", port=free_port())})
        quiet, dead = (router.call(f"/metrics/{name}", port=port) for name in ("quiet", "dead"))
    assert (quiet.status, quiet.body, dead.status) == (200, b"", 502)
