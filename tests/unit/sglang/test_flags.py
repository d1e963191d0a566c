import argparse

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.description import description_of
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import flags, reserved
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.renames import RENAMES
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.spelling import canonical
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped


def check(args, version="0.5.23"):
    found = flags.check(shipped.description(version), args, version)
    return [(each["level"], each["code"], each["message"]) for _flag, each in found]


def example_parser():
    parser = argparse.ArgumentParser(prog="sglang serve")
    parser.add_argument("--tp-size")
    return parser


@pytest.mark.parametrize(
    ("version", "meant", "spellings"),
    [
        ("0.5.11", {"tp-size": 2}, [{"tensor-parallel-size": 2.0}, {"tp": "2"}, {"tensor-par": 2}]),
        ("0.5.23", {"no-enable-tf32-matmul": True}, [{"enable-tf32-matmul": False}, {"enable-tf32-matmul": "off"}]),
        ("0.5.23", {}, [{"sleep-on-idle": False}, {"no-enable-tf32-matmul": False}, {"novel": False}, {"dtype": None}]),
        ("0.5.23", {"watchdog-timeout": 1}, [{"watchdog-timeout": 1.0}, {"watchdog-t": "1.00"}]),
        ("0.5.23", {"schedule-policy": "fcfs", "log-level": "1.10"}, [{"log-level": "1.10", "schedule-pol": "fcfs"}]),
        ("0.5.23", {"cuda-graph-bs-decode": [1, 2]}, [{"cuda-graph-bs": "1,2"}, {"cuda-graph-bs": ["1", 2]}]),
        ("0.5.11", {"disable-piecewise-cuda-graph": True}, [{"cuda-graph-backend-prefill": "disabled"}]),
        ("1.0.1", {"max-device-loras": 4}, [{"max-loras-per-batch": 4}]),
        ("1.0.1", {"attention-backend": "dsa"}, [{"attention-backend": "nsa"}]),
        ("1.0.1", {"moe-a2a-backend": "flashinfer_nvlink_one_sided"}, [{"moe-a2a-backend": "flashinfer"}]),
    ],
)
def test_what_means_the_same_has_one_form(version, meant, spellings):
    for args in (meant, *spellings):
        assert repr(canonical(shipped.description(version), args)) == repr(dict(sorted(meant.items()))), args


def test_a_build_that_has_not_been_asked_yet_goes_by_the_flags_in_its_record():
    build = {"flags": {"leak": {"takes": "0"}, "no-leak": {"takes": "0"}, "size": {"takes": "1"}}}
    assert canonical(description_of(build), {"leak": False, "size": "0.50"}) == {"no-leak": True, "size": 0.5}


def test_with_no_description_nothing_is_refused_or_lost():
    args, nothing = {"no-leak": True, "novel": "x"}, description_of({"description": {"failure": "why"}})
    assert (list(flags.check(nothing, args, None)), canonical(nothing, args)) == ([], args)


@pytest.mark.parametrize("value", ["-x", "--help", "-1", "a b", '{"a": "%s $HOME"}', "", "é=\n"])
def test_values_reach_argparse_unchanged(value):
    assert example_parser().parse_args(flags.to_argv({"tp-size": value})).tp_size == value


def test_each_kind_of_value():
    args = {"a": True, "b": False, "c": None, "d": 0, "e": [1, -2.5], "f": {"z": False, "y": 1}, "g": 0.85}
    assert flags.to_argv(args) == ["--a", "--d", "0", "--e", "1", "-2.5", "--f", '{"y": 1, "z": false}', "--g", "0.85"]


def test_good_flags_give_no_finding():
    args = {"tp-size": 8, "tool-call-parser": "qwen3_coder", "trust-remote-code": True, "numa-node": [0, -1]}
    assert check({**args, "limit-mm-data-per-request": {"image": 2}, "enable-tf32-matmul": False}) == []


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        ({"tool-call-parser": "qwen3_5"}, "flag-choice", "Did you mean qwen3_coder?"),
        ({"reasoning-parser": "qwen3_5"}, "flag-choice", "Did you mean qwen3?"),
        ({"reasoning-parser": "qwen3_thinking"}, "flag-choice", "Did you mean qwen3-thinking?"),
        ({"tool-call-parser": "kimi-k2.5"}, "flag-choice", "Did you mean kimi_k2?"),
        ({"kv-cache-dtype": "fp8_e4m4"}, "flag-choice", "Did you mean fp8_e4m3?"),
        ({"api-k": "mine"}, "flag-unknown", "Did you mean api-key"),
        ({"random-seed": "seven"}, "flag-value", "a whole number"),
        ({"context-len": "256Ki"}, "flag-value", "no separator or unit"),
        ({"dtype": False}, "flag-off", "false cannot switch it off"),
        ({"contxt-length": 1}, "flag-unknown", "Did you mean context-length"),
        ({"zzzz": 1}, "flag-unknown", "Remove it"),
        ({"trust-remote-code": "surely"}, "flag-arity", "takes no value"),
        ({"tp-size": True}, "flag-arity", "exactly one value"),
        ({"tp-size": [1, 2]}, "flag-value", "a whole number"),
        ({"numa-node": []}, "flag-arity", "one or more"),
        ({"lora-paths": ["a", "--port"]}, "flag-value", "as a flag"),
        ({"tp-size": 2, "tensor-parallel-size": 4}, "flag-twice", "one flag"),
        ({"piecewise-cuda-graph-max-tokens": 8}, "flag-renamed", "cuda-graph-max-bs-prefill"),
        ({"enforce-piecewise-cuda-graph": True}, "flag-renamed", "cuda-graph-backend-prefill: breakable"),
    ],
)
def test_mistakes_are_errors_that_name_the_fix(args, code, says):
    [(level, found, message)] = check(args)
    assert (level, found) == ("error", code)
    assert says in message
    assert "0.5.23" in message


def test_a_newer_spelling_on_an_older_version_names_the_older_one():
    [(level, code, message)] = check({"cuda-graph-max-bs-prefill": 8}, "0.5.11")
    assert (level, code) == ("error", "flag-renamed")
    assert "piecewise-cuda-graph-max-tokens" in message


def test_each_flag_that_a_version_has_removed_is_translated_or_refused_in_its_own_words():
    removed = {
        name: flag["removed"] for name, flag in shipped.description("1.0.1")["flags"].items() if "removed" in flag
    }
    assert check({"disable-cuda-graph": True}, "1.0.1")[0][:2] == ("info", "flag-renamed")
    del removed["disable-cuda-graph"]
    assert len(removed) == 7
    for name, advice in removed.items():
        assert check({name: True}, "1.0.1") == [("error", "flag-removed", f"SGLang 1.0.1 says: {advice}")]


def test_what_works_but_may_surprise_is_a_warning():
    found = check({"disable-cuda-graph": True, "not-in-this-version": False})
    assert [finding[:2] for finding in found] == [("warning", "flag-deprecated"), ("warning", "flag-off")]


@pytest.mark.parametrize(("old", "new"), [(each.old, new) for each in RENAMES for new in each.new])
def test_renames_name_flags_that_real_versions_have(old, new):
    assert old in shipped.description("0.5.11")["flags"]
    assert new in shipped.description("0.5.23")["flags"]


def test_what_we_know_of_flags_before_there_is_a_build_is_true_of_the_newest():
    known = shipped.description("1.0.1")["flags"]
    assert {known[flag]["type"] for flag in reserved.WHOLE} == {"int"}
    assert {known[flag]["takes"] for flag in reserved.SWITCHES if "removed" not in known[flag]} == {"0"}
    assert {*reserved.MOVED, *reserved.REFUSED, *reserved.NUMERIC, *reserved.OVERRULED} <= known.keys()
    for synonym, flag in reserved.SYNONYMS.items():
        assert known[synonym]["same_as"] == flag if synonym in known else flag.startswith(synonym)
