"""Tokens by caller, and the dashboard's queries, with real SGLang behind the real router and a real Prometheus."""

import json
import os
from urllib.parse import urlsplit

import anthropic
import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places

from tests.integration.router.rig import CHAT, free_port, running
from tests.rig.prometheus import dashboard_queries, scraping

ASK = {"model": "llm", "messages": [{"role": "user", "content": "Name a river."}], "max_tokens": 4}
NAMES = ("ann", "bob", "eve", "busy")
JSON = {"Content_Type": "application/json"}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    keys, port = [{"name": name, "key": f"key-of-{name}"} for name in NAMES], free_port()
    route = {
        "service": "real",
        "release": "real-1",
        "port": urlsplit(os.environ["HEARTH_REAL_URL"]).port,
        "served_name": os.environ["HEARTH_REAL_NAME"],
        "key": os.environ["HEARTH_REAL_KEY"] or None,
    }
    with (
        running(api_keys=keys, metrics_port=port) as router,
        scraping(tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{port}", interval="2s") as prometheus,
    ):
        router.route({"llm": route})
        yield router, prometheus


def tokens(prometheus, name):
    query = f'sum(sglang:%s_tokens_total{{caller="{name}"}})'
    return [value for kind in ("prompt", "generation") for _, value in prometheus.query(query % kind)]


def test_tokens_go_to_the_keys_name_whatever_the_caller_claims(watched):
    router, prometheus = watched
    claim = {"caller": "ann"}
    completion = {"model": "llm", "prompt": "A river is", "max_tokens": 4, "custom_labels": claim}
    total = [0, 0]
    for path, body in ((CHAT, {**ASK, "custom_labels": claim}), ("/v1/completions", completion)):
        usage = router.call(path, body, "key-of-eve", X_Custom_Labels=json.dumps(claim), **JSON).json["usage"]
        total = [total[0] + usage["prompt_tokens"], total[1] + usage["completion_tokens"]]
    prometheus.until(lambda: tokens(prometheus, "eve"), total.__eq__)
    assert tokens(prometheus, "ann") == []


def test_anthropics_client_is_counted_and_reads_the_routers_errors_and_the_engines(watched):
    router, prometheus = watched
    with anthropic.Anthropic(base_url=f"http://127.0.0.1:{router.port}", api_key="key-of-bob", max_retries=0) as client:
        usage = client.messages.create(**ASK).usage
        total = [usage.input_tokens + (usage.cache_read_input_tokens or 0), usage.output_tokens]
        prometheus.until(lambda: tokens(prometheus, "bob"), total.__eq__)
        for wrong, kind in (({"model": "other"}, "not_found_error"), ({"messages": 1}, "invalid_request_error")):
            with pytest.raises(anthropic.APIStatusError) as caught:
                client.messages.create(**{**ASK, **wrong})
            assert (caught.value.body["type"], caught.value.body["error"]["type"]) == ("error", kind)


def test_every_query_of_the_dashboard_has_data(watched):
    router, prometheus = watched
    gates = [{"service": "real", "gate": "health", "passed": True, "blocking": True, "time": 1}]
    api.write_metrics(router.layout, {"generation": 1, "aliases": ["llm"], "gates": gates})
    Places.of(router.layout).cards.write_text('hearth_gpu_healthy{service="real",uuid="GPU-0"} 1\n')  # a CPU has none

    def without_data():
        assert router.call(CHAT, {**ASK, "stream": True}, "key-of-busy", **JSON).status == 200
        assert router.call(CHAT, ASK, "wrong").status == 401
        return [name for name, query in dashboard_queries().items() if not prometheus.query(query)]

    prometheus.until(without_data, [].__eq__)
