import pytest

from tools import suite
from tools.suite import Part


def shell(name, script, **options):
    return Part(name, ["sh", "-c", script], **options)


@pytest.mark.parametrize(
    ("text", "ok", "counts"),
    [
        ("All checks passed!", True, (1, 0, 0)),
        ("boom", False, (0, 1, 0)),
        ("..\n12 passed, 1 skipped in 0.31s\n", True, (12, 0, 1)),
        ("== 2 failed, 3 passed, 1 error in 61.20s (0:01:01) ==", False, (3, 3, 0)),
        ("== 2 passed in 2.45s ==\n== 3 passed in 1.00s ==\ndestroy failed", False, (5, 1, 0)),
        ("4 skipped, 2 deselected in 0.01s", True, (0, 0, 6)),
        ("no tests ran in 0.01s", False, (0, 1, 0)),
    ],
)
def test_tally(text, ok, counts):
    assert suite.tally(text, ok) == counts


def test_a_failure_shows_its_log_and_the_other_parts_still_run(tmp_path):
    parts = [shell("a/bad", "echo the-$((6 * 7)); exit 3"), shell("good", "echo '5 passed in 0.1s'")]
    report = suite.report(suite.run(parts, 1, tmp_path), 1)
    assert "the-42" in report
    assert report.splitlines()[-1] == "5 passed, 1 failed"


def test_the_report_ends_with_the_tests_that_failed(tmp_path):
    named = "FAILED tests/test_a.py::test_b - assert 1 == 2"
    part = shell("bad", f"echo '{named}'; seq 500; exit 1")
    assert suite.report(suite.run([part], 1, tmp_path), 1).splitlines()[-2] == named


def test_a_part_that_hangs_fails_and_is_cleaned_up(tmp_path):
    part = shell("slow", "exec sleep 60", seconds=0.1, undo=["touch", str(tmp_path / "undone")])
    (result,) = suite.run([part], 1, tmp_path)
    assert (result.ok, result.failed) == (False, 1)
    assert (tmp_path / "undone").exists()


def test_parts_that_share_loopback_never_overlap(tmp_path):
    script = f"mkdir {tmp_path}/port && sleep 0.2 && rmdir {tmp_path}/port"
    results = suite.run([shell(name, script, shares_loopback=True) for name in "ab"], 2, tmp_path)
    assert [result.ok for result in results] == [True, True]


def test_parts_are_chosen_by_name_or_folder_and_a_wrong_name_is_refused():
    parts = [Part(name, []) for name in ("molecule/a", "molecule/ab", "unit")]
    assert suite.select(parts, ["molecule"]) == parts[:2]
    assert suite.select(parts, ["molecule/a"]) == parts[:1]
    with pytest.raises(SystemExit, match="No part is called mol"):
        suite.select(parts, ["mol"])


def test_a_part_that_mostly_waits_runs_beside_the_busy_ones(tmp_path):
    busy = shell("busy", f"until [ -e {tmp_path}/begun ]; do sleep 0.05; done", seconds=30)
    results = suite.run([busy, shell(suite.MOSTLY_WAITING[0], f"touch {tmp_path}/begun")], 1, tmp_path)
    assert [result.ok for result in results] == [True, True]


def test_a_busy_part_gets_that_lane_once_those_have_ended(tmp_path):
    first = shell("first", f"until [ -e {tmp_path}/second ]; do sleep 0.05; done", seconds=30)
    second = shell("second", f"mv {tmp_path}/waited {tmp_path}/second")
    results = suite.run([first, second, shell(suite.MOSTLY_WAITING[0], f"touch {tmp_path}/waited")], 1, tmp_path)
    assert [result.ok for result in results] == [True] * 3


def test_a_patient_part_gives_way_to_the_busy_ones_and_their_time_is_not_held_against_it(tmp_path):
    note = tmp_path / "pid"
    busy = shell("busy", f"until [ -s {note} ] && ! kill -0 $(cat {note}); do sleep 0.05; done", seconds=60)
    script = f"until chrt -p $$ | grep -q IDLE; do sleep 0.05; done; sleep 0.3; echo $$ > {note}"
    results = suite.run([busy, shell(suite.PATIENT[0], script, seconds=0.1)], 1, tmp_path)
    assert [result.ok for result in results] == [True, True]


def test_the_parts_that_are_named_exist():
    names = [part.name for part in suite.all_parts()]
    assert {*suite.MOSTLY_WAITING, *suite.PATIENT, *suite.LONG} <= set(names)
    assert names[: len(suite.LONGEST)] == list(suite.LONGEST)
