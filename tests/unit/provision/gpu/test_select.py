import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu.select import pin

A, B, C = "GPU-aa", "GPU-bb", "GPU-cc"


def host(*uuids):
    return {"gpus": [{"index": index, "uuid": uuid} for index, uuid in enumerate(uuids)]}


def test_indexes_are_pinned_and_the_given_order_is_kept():
    pinned = {"0": A}
    assert pin([2, "GPU-BB", "0"], host(A, B, C), pinned) == ([C, B, A], {"0": A, "2": C})
    assert pinned == {"0": A}


@pytest.mark.parametrize("requested", [[0], [1, 0], "all"])
def test_renumbering_moves_nothing(requested):
    first = pin(requested, host(A, B, C), {})
    assert pin(requested, host(C, A, B), first[1]) == first


def test_all_accepts_a_replaced_card():
    assert pin("all", host(C, B), {"0": A, "1": B})[0] == [B, C]


@pytest.mark.parametrize(
    ("requested", "pinned", "words"),
    [
        ([2], {}, "GPU 2 is missing.*0 .GPU-aa., 1 .GPU-bb."),
        ([C], {}, "GPU-cc is missing"),
        ([0], {"0": C}, "pinned to GPU-cc, which is missing"),
        ([0, 0], {}, "listed twice"),
        ([1, B], {}, "listed twice, as 1 and as GPU-bb"),
        ([1], {"0": B}, "renumbered"),
        ("all", {"0": A, "1": C, "2": B}, "once meant 3 cards, and GPU-cc is missing"),
        ([-1], {}, "neither"),
        ([True], {}, "neither"),
        ("0,1", {}, "Give a list"),
    ],
)
def test_refusals(requested, pinned, words):
    with pytest.raises(HearthError, match=words):
        pin(requested, host(A, B), pinned)


def test_with_no_cards_the_drivers_problem_is_told():
    with pytest.raises(HearthError, match="No driver"):
        pin("all", {"gpus": [], "problem": "No driver."}, {})
