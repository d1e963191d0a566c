"""Asked versus resolved.

The JSON file beside this one is what unpatched SGLang 0.5.23's `build_server_info` returned for SmolLM2 on a CPU, with
the model's path shortened. It lacks what a running scheduler adds, which `LIVE` takes from SGLang's source and which
tests/real/test_inventory.py checks against a live engine.
"""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.api import compare, read
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.parallelism import with_tp_size
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.resolved.settings import SETTINGS, pick

KEY = "sentinel-key"
RECORDED = json.loads(Path(__file__).with_name("server_info-0.5.23-cpu.json").read_text())
LIVE = {
    "version": "0.5.23",
    "max_total_num_tokens": 8192,
    "max_req_input_len": 8186,
    "internal_states": [{**RECORDED, "effective_max_running_requests_per_dp": 2048}],
}
MODELS = {"data": [{"id": "smollm2", "max_model_len": 8192}]}
CPU = pick({**RECORDED, **LIVE}, MODELS)
GPU = {**CPU, "device": "cuda", "cuda_graph_backend_decode": "full", "cuda_graph_backend_prefill": "breakable"}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Authorization"] == f"Bearer {KEY}"
            status, body = httpd.replies.get(self.path, (404, "")) if allowed else (401, "")
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        httpd.replies = {
            "/server_info": (200, json.dumps({**RECORDED, **LIVE})),
            "/v1/models": (200, json.dumps(MODELS)),
        }
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_reading_gives_the_values_in_effect_and_no_key(server):
    assert KEY in json.dumps(RECORDED)
    assert (RECORDED["context_length"], RECORDED["max_running_requests"]) == (None, None)
    resolved = read(server.url, KEY)
    assert set(resolved) == set(SETTINGS)
    assert (resolved["context_length"], resolved["max_running_requests"]) == (8192, 2048)
    assert resolved["cuda_graph_backend_decode"] == "disabled"
    assert KEY not in json.dumps(resolved)


def test_a_server_without_server_info_gives_nothing(server):
    del server.replies["/server_info"]
    assert read(server.url, KEY) == {}


@pytest.mark.parametrize(
    ("reply", "key", "cause"),
    [((200, "{}"), "wrong", "refuses the key"), ((500, KEY), KEY, "status 500"), ((200, KEY), KEY, "not a JSON")],
)
def test_a_failure_to_read_is_not_taken_for_an_absence(server, reply, key, cause):
    server.replies["/server_info"] = reply
    with pytest.raises(HearthError, match=cause) as caught:
        read(server.url, key)
    assert KEY not in str(caught.value)


def test_an_engine_that_is_down():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(HearthError, match="Check that it is running"):
            read(f"http://127.0.0.1:{unused.getsockname()[1]}", KEY)


def test_the_names_of_an_older_version():
    old = {"disable_cuda_graph": False, "disable_piecewise_cuda_graph": True, "mamba_scheduler_strategy": "no_buffer"}
    assert pick(old, {}) == {
        "cuda_graph_backend_decode": "full",
        "cuda_graph_backend_prefill": "disabled",
        "mamba_radix_cache_strategy": "no_buffer",
    }


@pytest.mark.parametrize(
    ("args", "changes", "code", "words"),
    [
        ({"moe-a2a-backend": "x"}, {"moe_a2a_backend": "x", "ep_size": 8}, "expert-parallel-on", "backend x does"),
        ({}, {"cuda_graph_backend_prefill": "disabled"}, "cuda-graphs-off", "off for prefill"),
        ({"cuda-graph-backend-decode": "full"}, {"cuda_graph_backend_decode": "disabled"}, "cuda-graphs-off", "full"),
        ({"context-length": 16384}, {}, "context-cut", "asked to be 16384, and is 8192"),
        ({}, {"max_total_num_tokens": 5000}, "context-cut", "the KV pool holds 5,000"),
        ({"max-running-requests": 4}, {"max_running_requests": 1}, "concurrency-capped", "max-mamba-cache-size"),
        ({"speculative-adaptive": True}, {}, "resolved-differs", "asked to be true, and is false"),
        ({}, {"disable_radix_cache": True}, "feature-off", "prefix cache"),
    ],
)
def test_a_silent_change_is_one_warning(args, changes, code, words):
    (finding,) = compare(args, {**GPU, **changes}, None, {})
    assert (finding["level"], finding["code"]) == ("warning", code)
    assert words in finding["message"]


@pytest.mark.parametrize(
    ("args", "resolved"),
    [
        ({"device": "cpu", "attention-backend": "torch_native", "tool-call-parser": "hermes"}, CPU),
        ({"ep-size": 8}, {**GPU, "ep_size": 8}),
        ({"disable-piecewise-cuda-graph": True}, {**GPU, "cuda_graph_backend_prefill": "disabled"}),
        ({"speculative-algorithm": "NEXTN"}, {**GPU, "speculative_algorithm": "EAGLE"}),
        ({"kv-cache-dtype": "auto"}, {**GPU, "kv_cache_dtype": "fp8_e4m3"}),
        ({"tp-size": 8}, {}),
    ],
)
def test_what_was_asked_for_is_not_reported(args, resolved):
    assert compare(args, resolved, None, {}) == []


def test_only_a_requirement_is_an_error():
    required = {"ep_size": 1, "cuda_graph_backend_decode": ["breakable", "full"]}
    assert compare({}, GPU, None, required) == []
    (finding,) = compare({}, {**GPU, "ep_size": 8}, None, required)
    assert finding["level"] == "error"
    assert "ep_size must be 1, and the engine resolved it to 8" in finding["message"]
    assert [finding["level"] for finding in compare({}, {}, None, required)] == ["error", "error"]


def test_changes_since_the_previous_generation_that_nobody_asked_for():
    before = {**GPU, "max_total_num_tokens": 100000}
    now = {**GPU, "version": "1.0.1", "page_size": 64, "attention_backend": "triton", "max_total_num_tokens": 99000}
    (finding,) = compare({"page-size": 64}, now, before, {})
    assert finding["message"].endswith("asks for it: attention_backend torch_native -> triton.")
    (finding,) = compare({}, {**before, "max_total_num_tokens": 50000}, before, {})
    assert "max_total_num_tokens 100000 -> 50000" in finding["message"]


@pytest.mark.parametrize(
    ("args", "gpus", "size"),
    [({}, 8, 8), ({"tp-size": 2}, 8, 2), ({"pp-size": 2, "nnodes": 2}, 4, 4), ({"dp-size": 3}, 8, None), ({}, 0, None)],
)
def test_tp_size_follows_the_gpus(args, gpus, size):
    assert with_tp_size(args, gpus).get("tp-size") == size


@pytest.mark.parametrize(("size", "on"), [(1, False), (4, True)])
def test_an_engine_that_reports_only_the_size_of_data_parallel_attention_meets_a_demand_for_the_switch(size, on):
    assert compare({}, pick({"attn_dp_size": size}, {}), None, {"enable_dp_attention": on}) == []
