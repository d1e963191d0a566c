"""A layout that cannot start is refused with the nearest that can."""

import re

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit import nearest

from tests.unit.sglang.fit.test_estimate import LLAMA_8B, SMALL_CARD, described, fit, found

CARDS = [{**SMALL_CARD, "index": n, "name": "small"} for n in range(4)]
LONG = {**LLAMA_8B, "max_position_embeddings": 1_000_000}


def advice(model, size, args, own, spare):
    service = {"name": "primary", "device": "cuda", "args": args, "engine": {"version": "0.5.23"}}
    return nearest.advice(service, described(model, size), own, spare)


@pytest.mark.parametrize(
    ("model", "size", "args", "own", "gpus", "changed"),
    [
        (LLAMA_8B, 30e9, {"tp-size": 1}, 1, [0, 1], {"tp-size": 2}),
        (LLAMA_8B, 16e9, {"tp-size": 3}, 3, [0, 1, 2, 3], {"tp-size": 4}),
        (LLAMA_8B, 16e9, {"context-length": 9000}, 1, [0], {"tp-size": 1, "context-length": 8192}),
        (LLAMA_8B, 16e9, {"mem-fraction-static": 0.3}, 1, [0], {"tp-size": 1, "mem-fraction-static": None}),
        (LONG, 30e9, {"tp-size": 1}, 1, [0, 1], {"tp-size": 2, "context-length": 16384}),
    ],
)
def test_the_lines_that_it_gives_are_refused_no_more(model, size, args, own, gpus, changed):
    assert "error" in found(fit(model, args, CARDS[:own], size)).values()
    said = advice(model, size, args, CARDS[:own], CARDS[own:])
    assert yaml.safe_load("\n".join(re.findall("`(.*?)`", said))) == {"gpus": gpus, "args": changed}
    kept = {flag: value for flag, value in {**args, **changed}.items() if value is not None}
    assert found(fit(model, kept, CARDS[: len(gpus)], size)) == {}


def test_only_spare_cards_of_the_same_kind_are_offered():
    assert "`gpus: [0, 1]`" in advice(LLAMA_8B, 16e9, {"tp-size": 3}, CARDS[:3], [])
    said = advice(LLAMA_8B, 30e9, {}, CARDS[:1], [{**CARDS[1], "name": "other"}])
    assert "on 2 such cards" in said and "has 1 for it" in said


def test_nothing_is_promised_where_no_layout_helps():
    assert advice(LLAMA_8B, 2e12, {}, CARDS[:1], CARDS[1:]) == ""
    assert found(fit(LLAMA_8B, {"load-format": "mistral"})) == {"fit-format": "error"}
    assert advice(LLAMA_8B, 16e9, {"load-format": "mistral"}, CARDS[:1], CARDS[1:]) == ""
