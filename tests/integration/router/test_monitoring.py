"""The metrics, as a real Prometheus reads them."""

import json
import subprocess
import time
from contextlib import suppress
from urllib.parse import quote

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.rig import CHAT, free_port, running

ODD = 'a "b" \\ é'


@pytest.fixture
def monitored(engine):
    port = free_port()
    with running(metrics_port=port, api_keys=["secret"]) as router:
        router.route({"llm": engine.route(service="primary"), ODD: None})
        gates = [{"service": "primary", "gate": ODD, "passed": False, "time": 1700000000.5}]
        api.write_metrics(router.layout, {"generation": 7, "gates": gates})
        yield router, port


def test_the_metrics_port_serves_nothing_else(monitored, engine):
    router, port = monitored
    paths = (CHAT, "/v1/models", "/server_info", "/metrics/primary/../../server_info", "/metrics/other")
    assert [router.call(path, port=port).status for path in paths] == [404, 404, 404, 404, 503]
    assert not engine.paths
    text = router.call("/metrics", port=port).body
    assert b"key-of" not in text + router.call("/targets", port=port).body
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)


def test_prometheus_follows_a_service_across_releases(monitored, tmp_path):
    router, port = monitored
    job = {"job_name": "hearth", "http_sd_configs": [{"url": f"http://127.0.0.1:{port}/targets"}]}
    config, web = tmp_path / "prometheus.yml", free_port()
    config.write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}))

    def value(query):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            with suppress(OSError, ValueError, LookupError):
                return router.call(f"/api/v1/query?query={quote(query)}", port=web).json["data"]["result"][0]["value"][
                    1
                ]
            time.sleep(0.2)
        pytest.fail(f"Prometheus never had {query}")

    options = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/db", f"--web.listen-address=127.0.0.1:{web}"]
    with subprocess.Popen(["prometheus", *options, "--log.level=warn"]) as prometheus, EchoEngine("green") as green:
        try:
            odd = json.dumps(ODD, ensure_ascii=False)
            assert value("hearth_generation") == "7"
            assert value(f'hearth_gate_passed{{service="primary",gate={odd}}}') == "0"
            assert value(f"hearth_alias_routed{{alias={odd}}}") == "0"
            assert value('sglang:num_running_reqs{service="primary",model_name="blue"}') == "3"
            router.route({"llm": green.route(service="primary")})
            assert value('sglang:num_running_reqs{service="primary",model_name="green"}') == "3"
            assert value('hearth_release_info{service="primary",release="green-r1"}') == "1"
        finally:
            prometheus.terminate()
