import argparse

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import flags
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped


def check(args, version="0.5.23"):
    return [(f["level"], f["code"], f["message"]) for f in flags.check(shipped.known_flags(version), args, version)]


def example_parser():
    parser = argparse.ArgumentParser(prog="sglang serve")
    parser.add_argument("--tp-size", "--tensor-parallel-size", help="Ranks.\n  --not-a-flag X")
    parser.add_argument("--on", action="store_true", help="(Deprecated) Use --graphs.")
    parser.add_argument("--graphs", action=argparse.BooleanOptionalAction)
    parser.add_argument("--mode", choices=["a", "b-c"], help="Replaces the deprecated --on.")
    parser.add_argument("--sizes", nargs="+")
    parser.add_argument("--targets", nargs="*", choices=["q", "k"])
    parser.add_argument("--sum", nargs="?")
    parser.add_argument("--pair", nargs=2)
    return parser


def test_help_of_this_pythons_argparse_is_read_exactly():
    second = "\nusage: diffusion\n\noptions:\n  --frames FRAMES\n"
    assert flags.parse_help("Usage: general\n" + example_parser().format_help() + second) == {
        "tp-size": {"takes": "1"},
        "tensor-parallel-size": {"takes": "1", "same_as": "tp-size"},
        "on": {"takes": "0", "deprecated": "(Deprecated) Use --graphs."},
        "graphs": {"takes": "0"},
        "no-graphs": {"takes": "0"},
        "mode": {"takes": "1", "choices": ["a", "b-c"]},
        "sizes": {"takes": "+"},
        "targets": {"takes": "*", "choices": ["k", "q"]},
        "sum": {"takes": "?"},
        "pair": {"takes": "2"},
    }


def test_python_3_13_names_the_value_only_once():
    parsed = flags.parse_help("usage: x\n\noptions:\n  --tp-size, --tensor-parallel-size TP_SIZE\n      Ranks.\n")
    assert parsed["tp-size"] == {"takes": "1"}


@pytest.mark.parametrize("value", ["-x", "--help", "-1", "a b", '{"a": "%s $HOME"}', "", "é=\n"])
def test_values_reach_argparse_unchanged(value):
    assert example_parser().parse_args(flags.to_argv({"tp-size": value})).tp_size == value


def test_each_kind_of_value():
    args = {"a": True, "b": False, "c": None, "d": 0, "e": [1, -2.5], "f": {"z": False, "y": 1}, "g": 0.85}
    assert flags.to_argv(args) == ["--a", "--d", "0", "--e", "1", "-2.5", "--f", '{"y": 1, "z": false}', "--g", "0.85"]


def test_good_flags_give_no_finding():
    args = {"tp-size": 8, "tool-call-parser": "qwen3_coder", "trust-remote-code": True, "numa-node": [0, -1]}
    assert check({**args, "limit-mm-data-per-request": {"image": 2}, "not-in-this-version": False}) == []


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        ({"tool-call-parser": "qwen3_5"}, "flag-choice", "Did you mean qwen3_coder?"),
        ({"reasoning-parser": "qwen3_5"}, "flag-choice", "Did you mean qwen3?"),
        ({"reasoning-parser": "qwen3_thinking"}, "flag-choice", "Did you mean qwen3-thinking?"),
        ({"tool-call-parser": "kimi-k2.5"}, "flag-choice", "Did you mean kimi_k2?"),
        ({"kv-cache-dtype": "fp8_e4m4"}, "flag-choice", "Did you mean fp8_e4m3?"),
        ({"tp": 2}, "flag-unknown", "Did you mean tp-size?"),
        ({"contxt-length": 1}, "flag-unknown", "Did you mean context-length"),
        ({"zzzz": 1}, "flag-unknown", "Remove it"),
        ({"trust-remote-code": "yes"}, "flag-arity", "takes no value"),
        ({"tp-size": True}, "flag-arity", "exactly one value"),
        ({"tp-size": [1, 2]}, "flag-arity", "exactly one value"),
        ({"numa-node": []}, "flag-arity", "one or more"),
        ({"lora-paths": ["a", "--port"]}, "flag-value", "as a flag"),
        ({"tp-size": 2, "tensor-parallel-size": 4}, "flag-twice", "one flag"),
        ({"cuda-graph-max-bs": 8}, "flag-renamed", "cuda-graph-max-bs-decode"),
        ({"disable-piecewise-cuda-graph": True}, "flag-renamed", "cuda-graph-backend-prefill: disabled"),
        ({"moe-a2a-backend": "flashinfer_nvlink_one_sided"}, "flag-renamed", "calls it flashinfer."),
    ],
)
def test_mistakes_are_errors_that_name_the_fix(args, code, says):
    [(level, found, message)] = check(args)
    assert (level, found) == ("error", code)
    assert says in message
    assert "0.5.23" in message


def test_a_newer_spelling_on_an_older_version_names_the_older_one():
    [(level, code, message)] = check({"mamba-radix-cache-strategy": "extra_buffer"}, "0.5.11")
    assert (level, code) == ("error", "flag-renamed")
    assert "mamba-scheduler-strategy" in message


def test_what_works_but_may_surprise_is_a_warning():
    found = check({"disable-cuda-graph": True, "enable-tf32-matmul": False})
    assert [finding[:2] for finding in found] == [("warning", "flag-deprecated"), ("warning", "flag-default")]


@pytest.mark.parametrize(("old", "new"), [(each.old, new) for each in flags.RENAMES for new in each.new])
def test_renames_name_flags_that_real_versions_have(old, new):
    assert old in shipped.known_flags("0.5.11")
    assert new in shipped.known_flags("0.5.23")
