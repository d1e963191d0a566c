"""`make gpu`: each test is a stage. The host holds what a stage leaves, so stages can also run one call at a time."""

import json
import os
import shlex
import time

import pytest

from tests.gpu.card import Card
from tests.rig.site import ROOT

OUTPUT = ROOT / "tests/output/gpu"
RECORD = OUTPUT / "record.json"
STAGES = pytest.StashKey()


def stage_of(item):
    return item.name.removeprefix("test_").replace("[", "-").rstrip("]").replace("_", "-")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name != "test_stages.py")  # it has the install, which the others need
    known, only = [stage_of(item) for item in items], os.environ.get("ONLY", "").split()
    if unknown := set(only) - set(known):
        raise pytest.UsageError(f"No stage is called {', '.join(unknown)}. There are: {', '.join(known)}")
    items[:] = [item for item in items if not only or stage_of(item) in only]
    earlier = json.loads(RECORD.read_text())["stages"] if RECORD.exists() and only and "install" not in only else {}
    config.stash[STAGES] = {name: earlier.get(name, {"result": "not run"}) for name in known}


@pytest.fixture(scope="session")
def card():
    if not os.environ.get("INVENTORY"):
        pytest.exit("Name the GPU host's inventory: make gpu INVENTORY=inventories/gpu", 2)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    card = Card(OUTPUT, os.environ["INVENTORY"], shlex.split(os.environ.get("OPTIONS", "")))
    others = [name for name in card.at_first["services"] if not name.startswith("gpu-suite")]
    if others or card.at_first["downloading"]:
        doing = f"serves {', '.join(others)}" if others else "is downloading a model"
        pytest.exit(f"This host {doing}, which the suite would end. Nothing was changed. Use a host that is idle.", 2)
    return card


@pytest.fixture
def stages(request):
    """Every stage's record so far, from earlier calls too."""
    return request.config.stash[STAGES]


@pytest.fixture
def record(request):
    """What the stage puts here is kept. It must hold no key, address, path or identity of a device."""
    request.config.stash[STAGES][stage_of(request.node)] = kept = {"date": time.strftime("%Y-%m-%d")}
    return kept


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.when == "call" or not report.passed:
        stages = item.config.stash[STAGES]
        result = f"not run: {call.excinfo.value.msg}" if report.skipped else report.outcome
        stages[stage_of(item)].update(result=result, seconds=round(report.duration))
        OUTPUT.mkdir(parents=True, exist_ok=True)
        RECORD.write_text(json.dumps({"format": 1, "stages": stages}, indent=1) + "\n")
    if report.failed and stage_of(item) == "install":
        item.session.shouldfail = "The other stages need the first install."
    return report


def pytest_terminal_summary(terminalreporter, config):
    for name, stage in config.stash.get(STAGES, {}).items():
        seconds = f"{stage['seconds']} s" if stage.get("seconds") else ""
        terminalreporter.write_line(f"{name:28}{seconds:>7}  {stage['result']}")
    terminalreporter.write_line(f"The record: {RECORD.relative_to(ROOT)}")
