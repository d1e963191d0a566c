"""The estimate against what SGLang 0.5.23's own code answered for the same model, card and flags."""

import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit import kv, states
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.api import estimate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.flags import Flags
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.model import Model

from tests.unit.sglang.fit.cases import CARDS, MODELS, MTP, RECORD, ROOM, cases

CASES, ANSWERS = cases(), json.loads(RECORD.read_text())


def draft(args):
    """SGLang charges for a draft by its number of layers alone."""
    if args.get("speculative-algorithm") == "EAGLE3":
        return {"config": {"num_hidden_layers": 1, "num_attention_heads": 64, "head_dim": 128}, "files": []}
    return None


@pytest.mark.parametrize("case", CASES)
def test_the_default_fraction(case):
    config, card, args = CASES[case]
    service = {"name": "x", "args": args, "engine": {"version": "0.5.23"}}
    result = estimate(service, {"config": config, "files": []}, [{"memory_total": card << 20}], draft(args))
    assert result["memory_fraction"] == pytest.approx(ANSWERS[case]["fraction"], abs=0.0001)


@pytest.mark.parametrize("case", CASES)
def test_the_pools_that_the_same_room_gives(case):
    config, card, args = CASES[case]
    model, flags, answer = Model(config, {"files": []}), Flags(args), ANSWERS[case]
    second = draft(args)
    token = kv.cost(model, second and Model(second["config"], second), flags, 9.0, card << 20)
    room = ROOM - token.fixed
    if model.layers.stateful or "slots" in answer:
        pool = states.pool(model, flags, ROOM)
        assert (pool.slot, pool.slots) == (answer["slot"], answer["slots"])
        room -= pool.bytes
    assert room // token.charged == pytest.approx(answer["tokens"], rel=0.0001)
    assert model.native_context == answer["context"]


@pytest.mark.parametrize(
    ("name", "card", "args", "fraction"),
    [
        ("llama", "5090", {}, 0.874),
        ("llama", "h100", {"max-running-requests": 4}, 0.83),
        ("llama", "b200", {"tp-size": 8, "dp-size": 8, "enable-dp-attention": True}, 0.751),
        ("longcat", "pro6000", {"tp-size": 8}, 0.833),
        ("qwen3.6-27b-mtp", "h100", MTP, 0.7259),
        ("qwen3.6-27b-mtp", "h100", {**MTP, "cuda-graph-max-bs": 32}, 0.7306),
    ],
)
def test_the_default_fraction_of_0_5_11(name, card, args, fraction):
    """These are what that version's _handle_gpu_memory_settings returned."""
    service = {"name": "x", "args": args, "engine": {"version": "0.5.11"}}
    result = estimate(service, {"config": MODELS[name], "files": []}, [{"memory_total": CARDS[card] << 20}])
    assert result["memory_fraction"] == pytest.approx(fraction, abs=0.0001)
