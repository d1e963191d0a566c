"""The demo recipe's gates, ten times over. Too slow for CI: name this file to pytest to run it."""

import os
from pathlib import Path

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

GATES = yaml.safe_load((Path(__file__).parents[2] / "recipes/smollm2-cpu.yml").read_text())["gates"]


@pytest.mark.parametrize("gate", [gate for gate, options in GATES.items() if "skip" not in options])
@pytest.mark.parametrize("repeat", range(10))
def test_recipe_gate_passes(repeat, gate):
    target = Target(*(os.environ[f"HEARTH_REAL_{part}"] for part in ("URL", "NAME", "KEY")), context_length=8192)
    result = run_gate(gate, target, GATES[gate])
    assert result["passed"], result["msg"]
