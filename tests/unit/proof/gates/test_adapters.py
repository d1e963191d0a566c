"""The adapters gate, on the double with generated adapters."""

from contextlib import contextmanager

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.adapters import differ
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.doubles.adapter import make_adapter
from tests.unit.proof.gates.rig import double, failures

CASE = {"name": "own", "adapter": "sql", "prompt": "Hello", "answer": "tuned"}


@pytest.fixture
def serving(tmp_path):
    @contextmanager
    def serve(*faults, **declared):
        paths = [f"sql={make_adapter(tmp_path / 'a')}", f"idle={make_adapter(tmp_path / 'b', spread=0)}"]
        pooling = ["--is-embedding"] if declared.get("kind") else []
        with double(*faults, flags=[*pooling, "--lora-paths", *paths], **declared) as (target, _engine):
            yield target

    return serve


@pytest.mark.parametrize(("declared", "cases"), [({}, [CASE]), ({"kind": "embedding"}, [])])
def test_only_an_adapter_that_is_loaded_and_changes_the_answer_passes(serving, declared, cases):
    with serving(**declared) as target:
        assert run_gate("adapters", target, {"names": ["sql"], "cases": cases})["passed"]
        found = failures(run_gate("adapters", target, {"names": ["sql", "idle", "absent"]}))
        assert run_gate("adapters", target)["status"] == "not_applicable"
    assert list(found) == ["idle", "absent"]
    assert "changes nothing" in found["idle"] and "not loaded" in found["absent"]


@pytest.mark.parametrize(
    ("faults", "declared", "cause"),
    [
        (["ignores_adapters"], {}, "the base model answers"),
        ([], {"routed": True}, "the base model answers"),  # a router that passes the alias on as it is
        (["garbage"], {}, "loop"),
        (["empty"], {}, "gave no answer"),
    ],
)
def test_a_silent_base_model_or_a_broken_adapter_fails(serving, faults, declared, cause):
    with serving(*faults, **declared) as target:
        found = failures(run_gate("adapters", target, {"names": ["sql"], "cases": [CASE]}))
    assert cause in found["sql"] and "own" in found


@pytest.mark.parametrize("faults", [["ignores_adapters"], ["ignores_adapters", "pooling_cached"]])
def test_the_base_models_vectors_fail_even_where_they_vary(serving, faults):
    with serving(*faults, kind="embedding") as target:
        assert "the base model answers" in failures(run_gate("adapters", target, {"names": ["sql"]}))["sql"]


@pytest.mark.parametrize(
    ("base", "adapted", "different"),
    [
        (["abc", "abc"], ["abc", "abc"], False),
        (["abc", "abc"], ["abd", "abd"], True),
        (["abc", "abc"], ["ab", "ab"], True),
        (["abc", "abc"], ["abd", "abc"], False),
        (["abc", "abd"], ["abd", "abd"], False),
        (["abc", "abd"], ["axc", "axd"], True),
    ],
)
def test_a_model_that_parts_from_itself_is_no_adapter(base, adapted, different):
    assert differ(base, adapted) is different


def test_a_case_must_name_an_adapter(serving):
    with serving() as target, pytest.raises(HearthError, match="no adapter is called sql"):
        run_gate("adapters", target, {"names": ["idle"], "cases": [CASE]})
