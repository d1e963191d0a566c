import importlib

import pytest

from benchmarks import fleet, run


@pytest.mark.parametrize(
    ("body", "shown", "last"),
    [
        ("[dict(name='x', value=1.23456, target='<= 5', ok=True, detail='')]", "1.235", "1 passed, 0 failed"),
        ("[dict(name='x', value=6, target='<= 5', ok=False, detail='')]", "MISS", "0 passed, 1 failed"),
        ("[]", "measured nothing", "0 passed, 1 failed"),
        ("1 / 0", "ZeroDivisionError", "0 passed, 1 failed"),
    ],
)
def test_a_miss_a_crash_and_an_empty_result_all_fail(tmp_path, monkeypatch, body, shown, last):
    package = tmp_path / tmp_path.name
    package.mkdir()
    (package / "sample.py").write_text(f"def measure():\n    return {body}\n")
    monkeypatch.syspath_prepend(tmp_path)
    table = run.table(run.figures("sample", package.name))
    assert shown in table
    assert table.splitlines()[-1] == last


def test_every_benchmark_finds_the_code_that_it_measures():
    for path in run.HERE.glob("[!_]*.py"):
        assert path.stem == "run" or callable(importlib.import_module(f"benchmarks.{path.stem}").measure)


@pytest.mark.parametrize(("ten", "ratio", "ok"), [(3.8, 0.95, True), (4.2, 1.05, False)])
def test_growth_is_judged_alike_while_the_machine_changes_speed(ten, ratio, ok):
    row = fleet.growth([[seconds * pace for seconds in (2, 1, ten, 2)] for pace in (1, 2, 0.7)])
    assert (row["value"], row["ok"]) == (pytest.approx(ratio), ok)
    assert "standard error 0.000" in row["detail"]


def test_slow_rounds_count_against_growth_although_they_are_few():
    row = fleet.growth([[2, 1, ten, 2] for ten in (3.8, 3.8, 8)])
    assert not row["ok"]
    assert "standard error 0.302" in row["detail"]
