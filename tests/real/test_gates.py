"""Each gate on real SGLang, as far as SmolLM2-360M goes, and the double against the same engine.

The scenario itself has run the recipe's own gates on it.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import probe
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.doubles.engine_contract import REQUESTS, ask, differences
from tests.unit.proof.gates.rig import KEY, double, failures

ROOT = Path(__file__).resolve().parents[2]
OPENAI = {"name": "openai", "command": [sys.executable, str(ROOT / "tests/fixtures/gates/openai_client.py")]}
BEYOND_THE_RECIPE = {
    "health": {"select": ["prose", "accents", "message-shapes"], "concurrency": 2, "max_tokens": 24, "timeout": 600},
    "tool_calls": {"select": ["auto-among-several", "integers", "digits-stay-text"], "modes": ["streamed"]},
    "json": {"select": ["enum", "json-object"], "modes": ["streamed"]},
    "responses": {"select": ["plain", "instructions", "tool", "reasoning"]},
    "speed": {"runs": 1, "prompt_tokens": 256, "output_tokens": 24, "min_decode_tok_s": 0},
}


@pytest.fixture(scope="module")
def real():
    return Target(*(os.environ[f"HEARTH_REAL_{part}"] for part in ("URL", "NAME", "KEY")), context_length=8192)


@pytest.mark.parametrize("gate", BEYOND_THE_RECIPE)
def test_further_cases_pass(real, gate):
    result = run_gate(gate, real, {"max_tokens": 64, **BEYOND_THE_RECIPE[gate]})
    assert result["passed"], result["msg"]


def test_openai_client_returns_the_sentinel(real):
    result = run_gate("client", real, {"cases": [OPENAI]})
    assert result["passed"], result["msg"]


def test_what_this_engine_lacks_is_no_pass(real):
    assert "not exercised" in failures(run_gate("cache", real))["host-tier"]
    look = {"select": ["colour"], "repeats": 1, "max_tokens": 16}
    assert run_gate("vision", real, look)["status"] == "not_applicable"
    assert "no image input" in failures(run_gate("vision", replace(real, promised=True), look))["colour-1"]


def test_alive_knows_the_model_although_chat_takes_any_name(real):
    assert probe.alive(real, 120)["passed"]
    assert list(failures(probe.alive(replace(real, model="another"), 120))) == ["identity"]


@pytest.mark.parametrize("name", REQUESTS)
def test_double_says_nothing_that_sglang_would_not(real, name):
    with double() as (target, _engine):
        assert (
            differences(ask(name, target.url, target.model, KEY), ask(name, real.url, real.model, real.api_key)) == []
        )
