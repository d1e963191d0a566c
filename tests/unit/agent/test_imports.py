"""Importing is most of what a converged run costs a host."""

import subprocess
import sys
from importlib.util import find_spec

from tools import checkout

PACKAGE = "ansible_collections.hearth.sglang.plugins.module_utils"


def test_a_survey_loads_nothing_that_downloads_builds_or_gates():
    program = f"import sys, {PACKAGE}.agent.operations.table; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", program], env=checkout.environment(), text=True).split()
    loaded = {name.removeprefix(PACKAGE) for name in names}
    assert ".agent.operations.survey" in loaded
    heavy = {"ssl", "http.client", "concurrent.futures", "compileall"}
    ours = {".provision.build.uv", ".sglang.fit", ".proof.evidence.api", ".proof.gates.catalog"}
    ours |= {".agent.machine.engines"}
    assert all(find_spec(PACKAGE + name) for name in ours)
    heavy |= ours
    assert loaded & heavy == set()
