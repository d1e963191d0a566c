"""Who wins, and how that is told."""

import pytest
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare import table
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare.page import page

from tests.unit.plugin_utils.compare.sample import LIVE, MARKUP, record, result

FAST = (150, 1000, 4500)


def said(found):
    return "\n".join(table.lines(found))


def test_the_fastest_wins_and_the_lines_adopt_it():
    found = record(LIVE, result("fast", FAST))
    assert (found["best"], found["best_concurrency"], found["tied"], found["gain"]) == ("fast", 64, [], 0.5)
    assert "50.0% more than live" in said(found) and "page-size: 64" in said(found)
    level = found["variants"]["fast"]["levels"][0]
    assert level["bandwidth_share"] == pytest.approx(149 / 0.95 / 200, abs=1e-5)


def test_a_variant_that_failed_after_its_load_cannot_win():
    found = record(LIVE, result("wrong", FAST, failure="It failed the health gate after its load"))
    assert (found["best"], found["adopt"], found["variants"]["wrong"]["levels"]) == ("live", None, [])
    assert "wrong: FAILED. It failed the health gate" in said(found)


@pytest.mark.parametrize(("flaw", "limits"), [({"errors": 1}, {}), ({"first_token": 3}, {"max_ttft_p95_s": 2})])
def test_a_concurrency_with_errors_or_beyond_a_limit_does_not_count(flaw, limits):
    found = record(LIVE, result("fast", FAST, **flaw), **limits)
    assert found["best"] == "live" and f"out: {next(iter(limits), 'errors')}" in said(found)


def test_a_limit_can_move_the_contest_to_fewer_callers_or_leave_no_winner():
    found = record(LIVE, result("alone", (200, 900, 2000)), min_caller_tok_s=80)
    assert (found["best"], found["best_concurrency"]) == ("alone", 8)
    assert "No winner: nothing" in said(record(LIVE, min_caller_tok_s=999))


def test_figures_within_their_margins_cannot_be_told_apart():
    found = record(LIVE, result("noisy", (100, 700, 3100), spread=0.05))
    assert found["tied"] == ["live"] and "nothing here speaks for a change" in said(found)
    assert record(LIVE, result("steady", (100, 700, 3100)))["tied"] == []


def test_an_interrupted_comparison_names_no_winner():
    found = record(LIVE, result("fast", FAST, ended=None))
    assert (found["best"], found["variants"]["fast"]["status"]) == (None, "not run") and "it resumes" in said(found)


def test_silent_differences_are_told():
    live = {**LIVE, "resolved": {"ep_size": 1}}
    found = record(live, result("ep", FAST, resolved={"ep_size": 8}, notes=["CUDA graphs are off."]))
    assert "ep: CUDA graphs are off." in said(found) and "ep_size 1 -> 8" in said(found)


def test_the_page_plots_what_passed_and_keeps_text_as_text():
    html = page(record(LIVE, result(MARKUP, FAST), result("wrong", FAST, failure=MARKUP, log=[MARKUP])))
    assert (html.count("<polyline"), html.count("<circle")) == (2, 6) and "<script" not in html
    assert "<svg" not in page(record({**LIVE, "failure": "It crashed."}))
