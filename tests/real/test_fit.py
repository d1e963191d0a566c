"""The estimate against real SGLang: what a live engine allocated, and its own sums for large models and cards."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint.api import describe
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.api import estimate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.model import Model
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.flags import to_argv

from tests.unit.sglang.fit.cases import RECORD, ROOM, cases


def live(path):
    headers = {"Authorization": f"Bearer {os.environ['HEARTH_REAL_KEY']}"}
    request = urllib.request.Request(os.environ["HEARTH_REAL_URL"] + path, headers=headers)
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)


@pytest.fixture
def small(tmp_path):
    return describe({"path": os.environ["HEARTH_REAL_MODEL"]}, tmp_path, {})


def test_the_live_engine_allocated_what_was_estimated(small):
    info = live("/server_info")
    flags = ("kv_cache_dtype", "dtype", "tp_size", "max_total_tokens", "context_length")
    args = {flag.replace("_", "-"): info[flag] for flag in flags if info[flag] is not None}
    result = estimate({"name": "live", "device": "cpu", "args": args}, small, [])
    tokens, allocated = info["max_total_num_tokens"], info["internal_states"][0]["memory_usage"]["kvcache"]
    del info  # it can hold the key, and a failure may show local variables
    assert result["kv_tokens"] in (None, tokens)
    assert tokens * result["kv_bytes_per_token"] / 2**30 == pytest.approx(allocated, rel=0.01, abs=0.001)
    context = args.get("context-length") or Model(small["config"], small).native_context
    assert live("/v1/models")["data"][0]["max_model_len"] == context
    assert not [finding for finding in result["findings"] if finding["level"] == "error"]


def test_sglang_still_gives_the_sums_that_the_unit_tests_hold_the_estimate_to(tmp_path):
    questions = {case: [config, card, to_argv(flags), ROOM] for case, (config, card, flags) in cases().items()}
    done = subprocess.run(
        [f"{os.environ['HEARTH_REAL_ENV']}/bin/python", "-B", Path(__file__).with_name("memory_sums.py")],
        input=json.dumps(questions),
        env={**os.environ, "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    answers, fresh = json.loads(done.stdout.splitlines()[-1]), tmp_path / RECORD.name
    rows = (f" {json.dumps(case)}: {json.dumps(answer)}" for case, answer in answers.items())
    fresh.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    assert answers == json.loads(RECORD.read_text()), f"If the cases have changed, copy {fresh} to {RECORD}."
