"""The limits against what an H200 measured: 24 replies of 192 tokens, and the last 1,000 tokens of a long prompt."""

import random

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.fidelity import shift

TOKENS = {"prefill": 4608, "cached": 2304, "long": 1000, "decode": 4608}
NOISE = {"smollm2": 0.0003, "granite": 0.002}
HARMLESS = [
    ("smollm2", "chunks of 256", (0, 0, 0.0012, 0.0004)),
    ("smollm2", "Triton attention", (0.0009, 0.0008, 0.0011, 0.0009)),
    ("smollm2", "float16", (0.0006, 0.0006, 0.0008, 0.0006)),
    ("granite", "the worst of five", (0.0022, 0.0020, 0.0032, 0.0021)),
]
# There, the reference scored what each variant decoded. The gate has the variant score it, which is known to give the
# same for a quantized cache under Triton. No other row may lean on that column.
EIGHT_BITS = [
    ("smollm2", "FP8 KV (e4m3), Triton", (0.0009, 0.0042, 0.0011, 0.010)),
    ("smollm2", "FP8 KV (e5m2), Triton", (0.0009, 0.015, 0.0011, 0.042)),
    ("smollm2", "FP8 KV (e4m3), FlashAttention 3", (0.011, 0.011, 0.042, 0)),
    ("smollm2", "weights in FP8", (0.017, 0.019, 0.025, 0)),
    ("granite", "FP8 KV (e4m3), Triton", (0, 0.0081, 0, 0.016)),
    ("granite", "weights in FP8", (0.023, 0.020, 0.029, 0)),
]
FOUR_BITS = [
    ("smollm2", "weights rounded to 4 bits", (0.12, 0.12, 0.26, 0)),
    ("granite", "weights rounded to 4 bits", (0.13, 0.13, 0.27, 0)),
]
DAMAGED = [
    ("smollm2", "RoPE's base halved", (0.011, 0.016, 0.082, 0)),
    ("smollm2", "YaRN left on", (0.047, 0.055, 0.27, 0)),
    ("granite", "RoPE's base halved", (0.0086, 0.0082, 0.030, 0)),
    ("granite", "half of one layer's experts zeroed", (0.052, 0.041, 0.050, 0)),
]


def share_of_limit(model, shifts, tolerance=0):
    return max(size / shift.limit(NOISE[model], *place, tolerance) for size, place in zip(shifts, TOKENS.items()))


@pytest.mark.parametrize(("model", "change", "shifts"), HARMLESS)
def test_a_harmless_change_takes_a_third_of_its_limit_at_most(model, change, shifts):
    assert share_of_limit(model, shifts) < 1 / 3


@pytest.mark.parametrize(("model", "change", "shifts"), EIGHT_BITS + FOUR_BITS + DAMAGED)
def test_a_harmful_change_that_was_not_asked_for_is_well_beyond_it(model, change, shifts):
    assert share_of_limit(model, shifts) > 1.7


@pytest.mark.parametrize(("model", "change", "shifts"), EIGHT_BITS + FOUR_BITS)
def test_when_asked_for_eight_bits_pass_and_plain_rounding_to_four_fails(model, change, shifts):
    assert (share_of_limit(model, shifts, shift.PRECISION_TOLERANCE) > 1) == ("4 bits" in change)


@pytest.mark.parametrize("noise", [0, 0.002, 0.01])
def test_an_nvfp4_checkpoint_fails_before_its_publisher_mended_it_and_passes_after(noise):
    assert 0.035 < shift.limit(noise, "prefill", 4608, shift.PRECISION_TOLERANCE) < 0.109


def test_one_wild_token_is_no_evidence_against_a_mixture_of_experts():
    chance = random.Random(0)
    before = [-20.0] * 1000
    after = [figure + chance.gauss(0, 0.08) for figure in before]
    assert shift.between(before, after).size == pytest.approx(0.0032, rel=0.15)
    after[0] = -1e-9
    assert shift.between(before, after).size < shift.limit(NOISE["granite"], "long", 1000)
