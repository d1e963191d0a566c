"""The fidelity gate against the double. What a host does with its references is in tests/unit/simulation."""

import json
import re
from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.fidelity import Yardsticks, sealed, unknown_origin
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence.page import report
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence.public import public
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence.table import table
from ansible_collections.hearth.sglang.plugins.module_utils.proof.fidelity import prompts, wording
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import standalone
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import scoring

from tests.doubles.engine_double import vocabulary
from tests.rig.cpu_engine import forward
from tests.unit.proof.gates.rig import KEY, double, failures, relaying

SMALL = {"replies": 4, "reply_tokens": 128, "long_tokens": 2400}
FP8 = ("--quantization", "fp8")


def judged(*faults, flags=(), kind="chat", options=None, edit=None, origin=None, **given):
    """The result, and the reference that it hands on. `edit` rewrites the bodies of requests."""
    kept = []
    yardsticks = Yardsticks({**unknown_origin("old"), **(origin or {})}, keep=kept.append, **given)
    with double(*faults, flags=flags, kind=kind, promised=True, fidelity=yardsticks) as (target, engine):
        engine.settings["api_key"] = None

        def relay(path, body):
            return forward(engine_port, path, body and edit(path, body))

        engine_port = int(target.url.rpartition(":")[2])
        if edit:
            with relaying(relay) as url:
                result = run_gate("fidelity", replace(target, url=url), {**SMALL, **(options or {})})
        else:
            result = run_gate("fidelity", target, {**SMALL, **(options or {})})
    return result, kept[0] if kept else None


@pytest.fixture(scope="module")
def first():
    return judged()[1]


def test_a_first_release_gets_the_checks_that_need_no_reference():
    result, reference = judged()
    assert result["passed"] and [case["name"] for case in result["cases"]] == ["own-decode", "own-cache"]
    assert "no reference yet: cached, decode, long, prefill" in result["msg"]
    assert len(reference["fingerprints"]) == 1


@pytest.mark.parametrize(("fault", "case"), [("scrambled_decode", "own-decode"), ("scrambled_cached", "own-cache")])
def test_a_first_release_that_disagrees_with_itself_fails_whatever_the_reason(fault, case):
    assert list(failures(judged(fault, accept="I want it.")[0])) == [case]


def test_other_kernels_pass_and_the_reference_stays(first):
    result, following = judged(flags=("--attention-backend", "triton"), earlier=[first])
    assert result["passed"] and "stayed within its own noise" in result["msg"]
    assert result["metrics"]["shift_prefill"] > 0 and following == first


@pytest.mark.parametrize(
    ("fault", "cases", "where", "suspect"),
    [
        ("shifted_weights", {"prefill", "cached", "long"}, "", "`quantization`"),
        ("shifted_cache", {"cached", "decode"}, "", "`kv-cache-dtype`"),
        ("shifted_positions", {"long"}, "late in a long prompt", "RoPE"),
    ],
)
def test_a_shift_that_nobody_asked_for_fails_where_it_is(first, fault, cases, where, suspect):
    result, following = judged(fault, earlier=[first])
    assert set(failures(result)) == cases and following == first
    assert f"moved, most of all {where}" in result["msg"] and suspect in result["msg"]
    assert "promote_accept_shift" in result["msg"]


def test_small_steps_cannot_add_up(first):
    steps = [judged(flags=("--double-drift", str(step)), earlier=[first])[0]["passed"] for step in (1, 5)]
    assert steps == [True, False]
    fourth = judged(flags=("--double-drift", "4"))[1]
    assert judged(flags=("--double-drift", "5"), earlier=[fourth])[0]["passed"]


def test_another_precision_is_reported_and_then_held_to_its_own_numbers(first):
    asked = {"precision": {"quantization": "fp8"}}
    result, second = judged(flags=FP8, origin=asked, earlier=[first])
    assert result["passed"] and "moved at the precision that was asked for" in result["msg"]
    assert "cached" in failures(judged("shifted_cache", flags=FP8, origin=asked, earlier=[second])[0])
    assert "prefill" in failures(judged(flags=FP8, earlier=[second])[0]), "the flag is gone, and its effect is not"
    assert "prefill" in failures(judged("coarse_weights", origin={"precision": {"x": 4}}, earlier=[second])[0])


def test_a_quantized_edition_is_the_same_model_and_any_other_is_not():
    base = {"model": "org/m", "shape": "s"}
    reference = judged(origin=base)[1]
    edition = {"model": "other/m-int4", "shape": "s", "quantization": "awq 4"}
    assert "another precision may cost" in judged("coarse_weights", origin=edition, earlier=[reference])[0]["msg"]
    result, following = judged("coarse_weights", origin={**base, "model": "org/tuned"}, earlier=[reference])
    assert result["passed"] and "moved with the other checkpoint" in result["msg"]
    assert following["origin"]["model"] == "org/tuned"


def test_a_reason_accepts_one_shift_and_no_error(first):
    result, second = judged("shifted_weights", earlier=[first], accept="New weights.")
    assert result["passed"] and "prefill is waived: New weights." in result["msg"]
    assert judged("shifted_weights", earlier=[second])[0]["passed"]
    again = judged("coarse_weights", earlier=[second], accept="New weights.")[0]
    assert not again["passed"] and "has been used" in again["msg"]
    assert "not finite" in judged("nan_logprobs", earlier=[first], accept="New weights.")[0]["msg"]
    assert judged(flags=("--double-drift", "1"), earlier=[first], accept="Nothing moves.")[1] == first


def in_tokenize(old, new):
    return lambda path, body: body.replace(old, new) if path == "/tokenize" else body


def test_a_changed_template_is_named_and_blocks_unless_it_was_asked_for(first):
    edit = in_tokenize(b"You plan journeys.", b"You are somebody else.")
    result, following = judged(edit=edit, earlier=[first])
    assert list(failures(result)) == ["template"] and "somebody else" in result["msg"] and following == first
    result, following = judged(edit=edit, origin={"prompting": "another"}, earlier=[first])
    assert result["passed"] and "template has changed, as the inventory asks" in result["msg"]
    assert following["wording"] != first["wording"] and following["fingerprints"] == first["fingerprints"]
    accepted = judged(edit=edit, earlier=[first], accept="The publisher's fix.")[1]
    assert accepted["wording"] != first["wording"] and accepted["fingerprints"] == first["fingerprints"]


def test_with_a_changed_tokenizer_no_old_id_is_sent(first):
    sent = []

    def edit(path, body):
        sent.append(json.loads(body).get("input_ids", []))
        return in_tokenize(b"1,234,567", b"1234567")(path, body)

    assert list(failures(judged(edit=edit, earlier=[first])[0])) == ["tokenizer"]
    assert first["sample"]["prompts"][0] + first["sample"]["replies"][0] not in sent


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ("Today Date: 28 February 2027", "Today Date: 01 March 2027", False),
        ("It is Friday, 2026-12-31 11:59 PM.", "It is Saturday, 2027-01-01 12:00 AM.", False),
        ("Today Date: 28 February 2027", "Date: 28 February 2027", True),
    ],
)
def test_the_date_in_a_template_is_no_change(before, after, differs):
    old, new = ({"chats": {"c": {"ids": vocabulary.encode(text), "text": text}}} for text in (before, after))
    assert bool(wording.differences(old, new)) == differs


@pytest.mark.parametrize(("fault", "why"), [("no_logprobs", "UNO speculative"), ("like_vllm", "status 404")])
def test_without_log_probabilities_it_does_not_apply_and_says_why(first, fault, why):
    result, following = judged(fault, earlier=[first])
    assert (result["status"], following) == ("not_applicable", None) and why in result["msg"]


def test_a_path_that_the_server_lacks_is_left_out(first):
    result, _following = judged(flags=("--disable-radix-cache", "--context-length", "1024"), earlier=[first])
    assert result["passed"] and "from the cache: cached." in result["msg"] and "does not fit: long." in result["msg"]


def test_a_host_is_held_to_the_canary_even_when_the_canarys_shift_was_accepted(first):
    assert "canary" in [case["name"] for case in judged(canary=first)[0]["cases"] if case["passed"]]
    result, _following = judged("shifted_cache", canary=first)
    assert list(failures(result)) == ["canary"] and "waive the case `canary`" in result["msg"]
    canary = judged("shifted_weights", earlier=[first], accept="New weights.")[1]
    result, _following = judged("coarse_weights", earlier=[first], canary=canary, accept="New weights.")
    assert result["status"] == "failed" and "not the canary's" in failures(result)["canary"]
    assert judged(flags=FP8, origin={"precision": {"quantization": "fp8"}}, canary=first)[0]["passed"]


@pytest.mark.parametrize("kind", ["embedding", "rerank"])
def test_another_space_needs_consent_even_with_another_model(kind):
    reference = judged(kind=kind)[1]
    assert judged(kind=kind, origin={"model": "a copy"}, earlier=[reference])[1] == reference
    result, following = judged("other_space", kind=kind, origin={"model": "other"}, earlier=[reference])
    assert list(failures(result)) == ["space"] and following == reference
    result, following = judged("other_space", kind=kind, earlier=[reference], accept="The index is rebuilt.")
    assert result["passed"] and judged("other_space", kind=kind, earlier=[following])[0]["passed"]
    assert list(failures(judged(kind=kind, earlier=[reference, following])[0])) == ["space-2"]
    assert list(failures(judged(kind=kind, canary=following)[0])) == ["canary"]


def test_the_defaults_keep_to_5000_scored_tokens_and_every_prompt_differs():
    assert len(set(prompts.drawn(7, prompts.MOST_PROMPTS))) == prompts.MOST_PROMPTS
    sample = {"prompts": [[0] * 30], "replies": [list(range(n * 192, n * 192 + 192)) for n in range(24)]}
    ids, start = prompts.long_prompt({**sample, "long_tokens": 5000})
    assert (len(ids), start) == (5000, 4000)
    assert ids[start:] == [*range(3858, 4608), *range(250)] and not set(ids[start:4750]) & set(ids[:start])


def test_only_some_flags_ask_for_a_precision():
    plain = {"dtype": "float16", "kv-cache-dtype": "auto", "speculative-draft-kv-cache-dtype": "fp8", "tp-size": 2}
    asked = {"kv-cache-dtype": "fp8_e4m3", "quantization": "fp8", "mamba-ssm-dtype": "bfloat16"}
    assert (scoring.precision(plain), scoring.precision(asked)) == ({}, asked)


class Ended(Exception):
    pass


class Module:
    def __init__(self, check_mode=False, **params):
        defaults = {name: option.default for name, option in standalone.table("fidelity").items()}
        self.params, self.check_mode = {**defaults, **SMALL, **params}, check_mode

    def exit_json(self, **result):
        raise Ended(result)

    def fail_json(self, **result):
        raise Ended({**result, "failed": True})

    def warn(self, text):
        pass


def accept(*faults, **params):
    with double(*faults) as (target, _engine), pytest.raises(Ended) as ended:
        standalone.run("fidelity", Module(url=target.url, model=target.model, api_key=KEY, **params))
    return ended.value.args[0]


def test_the_module_records_a_file_and_compares_with_it(tmp_path):
    path = tmp_path / "new/reference.json"
    assert accept(reference=str(path), record=True, check_mode=True)["changed"] and not path.exists()
    assert accept("scrambled_decode", reference=str(path), record=True)["failed"] and not path.exists()
    assert accept("no_logprobs", reference=str(path), record=True)["failed"] and not path.exists()
    assert accept(reference=str(path), record=True)["changed"]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    before = path.read_bytes()
    result = accept(reference=str(path))
    assert result["passed"] and not result["changed"]
    result = accept("shifted_weights", reference=str(path))
    assert result["failed"] and "promote_accept_shift" not in result["msg"] and path.read_bytes() == before
    assert accept("shifted_weights", reference=str(path), tolerance=0.06)["passed"]
    assert "whose kind is chat" in accept(reference=str(path), kind="embedding")["msg"]
    path.write_bytes(re.sub(rb'"noise": ', b'"noise": 1', before))
    assert "has been edited" in accept(reference=str(path))["msg"]


def test_the_module_holds_a_server_to_the_reference_that_a_host_has_kept(tmp_path):
    path = tmp_path / "reference.json"
    path.write_text(json.dumps({"format": 1, **sealed(judged(origin={"model": "org/name", "prompting": "a"})[1])}))
    assert accept(reference=str(path))["passed"]
    assert "are further from those of old" in accept("shifted_weights", reference=str(path))["msg"]


def test_the_module_names_a_wrong_file_and_overwrites_none(tmp_path):
    path = tmp_path / "notes.txt"
    assert "There is no reference at" in accept(reference=str(path))["msg"]
    assert "needs reference" in accept(record=True)["msg"]
    path.write_text("mine")
    assert "is not a reference" in accept(reference=str(path), record=True)["msg"] and path.read_text() == "mine"
    assert accept(reference=str(tmp_path))["failed"]


def test_the_summary_and_both_reports_say_how_far_the_model_moved(first):
    result, _following = judged(flags=FP8, origin={"precision": {"quantization": "fp8"}}, earlier=[first])
    attempt = {"kind": "promotion", "services": [{"name": "chat", "gates": [{**result, "stage": "direct"}]}]}
    pages = [report(attempt, [], private=True), report(public(attempt), [], private=False)]
    for text in (" ".join(table(attempt)), *pages):
        assert re.search(r"moved at the precision that was asked for, most of all .* by about 2\d%", text)
