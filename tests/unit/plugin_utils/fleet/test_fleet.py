from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import barrier, schedule, sparing, summary
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import Approval, HostProgress, Outcome, Phase, Run
from ansible_collections.hearth.sglang.plugins.plugin_utils.meter import Meter

PAIR = {"big": {"hosts": ["b", "d"], "starts": False}}


def test_the_ranks_of_one_model_share_a_batch():
    fleet = {name: HostProgress() for name in "abcdef"}
    fleet["b"].survey = fleet["d"].overview = {"clusters": PAIR}
    groups = schedule.together(list(fleet), fleet)
    assert sparing.batches(groups, canary=1, size=2, hosts={}) == [["a"], ["b", "d"], ["c", "e"], ["f"]]
    assert sparing.batches(groups[1:], canary=1, size=1, hosts={}) == [["b", "d"], ["c"], ["e"], ["f"]]
    assert sparing.batches(groups, canary=0, size=4, hosts={}) == [["a", "b", "d", "c"], ["e", "f"]]


@pytest.mark.parametrize(("written", "size"), [(3, 3), ("3", 3), ("25%", 5), ("1 %", 1)])
def test_batch_sizes(written, size):
    assert schedule.batch_size(written, 20) == size


@pytest.mark.parametrize("written", [0, "-1", "half", 0.5])
def test_a_bad_batch_size_is_refused(written):
    with pytest.raises(HearthError, match="promote_batch_size"):
        schedule.batch_size(written, 20)


def test_one_rank_that_must_start_restarts_the_others():
    surveys = {"b": {"clusters": PAIR}, "d": {"clusters": {"big": {**PAIR["big"], "starts": True}}}}
    assert [schedule.clusters_to_restart(host, surveys) for host in surveys] == [["big"], []]


def test_the_first_host_leads_a_build_that_several_need_and_none_has():
    surveys = {
        "a": {"unlocked": ["own", "own", "made"], "packages": {}},
        "b": {"unlocked": ["new", "made"], "packages": {"made": []}},
        "c": {"unlocked": ["new"], "packages": {}},
    }
    assert schedule.leaders(surveys) == {"new": "b"}


def test_a_half_committed_model_goes_back_unasked_and_other_hosts_only_if_asked():
    fleet = {name: HostProgress(outcome=Outcome.COMMITTED) for name in "abd"}
    fleet["d"].outcome = Outcome.LOST
    run = Run(promote=[["a"], ["b", "d"]], together=[["a"], ["b", "d"]], halted="yes")
    assert schedule.rollback_batches(run, fleet) == [["b"]]
    assert schedule.rollback_batches(replace(run, undo_on_failure=True), fleet) == [["b"], ["a"]]


def step(action):
    return {"action": action, "service": "big", "cluster": {"hosts": ["b", "d"]}}


def test_rank_zero_stops_first_and_nobody_starts_beside_an_old_rank():
    old, gone = HostProgress(phase=Phase.PROMOTE, stops=["big"]), HostProgress(phase=Phase.PROMOTE)
    assert barrier.awaited(step("stop"), Phase.PROMOTE, {"b": old}) == ["b"]
    assert barrier.awaited(step("stop"), Phase.PROMOTE, {"d": old}) == []
    assert barrier.awaited(step("drain"), Phase.PROMOTE, {"d": HostProgress()}) == ["d"]  # its own checks may yet fail
    assert barrier.awaited(step("start"), Phase.PROMOTE, {"d": old}) == ["d"]
    assert barrier.awaited(step("start"), Phase.PROMOTE, {"d": gone}) == []


def test_no_rank_commits_alone_but_a_restore_does_not_wait_for_a_lost_one():
    other = HostProgress(phase=Phase.PROMOTE)
    assert barrier.awaited(step("commit"), Phase.PROMOTE, {"b": other}) == ["b"]
    assert barrier.awaited(step("commit"), Phase.PROMOTE, {"b": replace(other, arrived={"commit"})}) == []
    other.fail(Outcome.FAILED, "A gate failed.")
    with pytest.raises(HearthError, match="b, which serves the same model"):
        barrier.awaited(step("commit"), Phase.PROMOTE, {"b": other})
    assert barrier.awaited(step("start"), Phase.RESTORE, {"b": other}) == ["b"]
    other.fail(Outcome.LOST, "No connection.")
    assert barrier.awaited(step("start"), Phase.RESTORE, {"b": other}) == []


def test_a_committed_rank_is_waited_for_only_by_the_rollback_that_will_take_it_too():
    committed = {"b": HostProgress(phase=Phase.DONE, outcome=Outcome.COMMITTED)}
    assert barrier.awaited(step("start"), Phase.ROLLBACK, committed) == ["b"]
    assert barrier.awaited(step("start"), Phase.RESTORE, committed) == []


def test_a_failed_restore_keeps_the_first_cause_and_does_not_claim_what_serves():
    host = HostProgress(phase=Phase.PROMOTE, overview={"generation": 1, "serves": "chat"})
    host.fail(Outcome.FAILED, "A gate failed.")
    assert summary.lines({"a": host}, None) == ["a: failed. Generation 1 serves chat.", "  A gate failed."]
    host.phase = Phase.RESTORE
    host.fail(Outcome.FAILED, "No card.")
    headline, *reasons = summary.lines({"a": host}, None)
    assert "may not be serving" in headline and reasons == ["  A gate failed.", "  Then: No card."]
    assert host.message == "A gate failed.\nThen: No card."


def test_the_summary_ends_with_each_failure_once_and_in_full():
    overview = {"generation": 1, "serves": "chat"}
    fleet = {
        "a": HostProgress(outcome=Outcome.FAILED, overview=overview, message="No room.\nWhat to do: Prune."),
        "b": HostProgress(outcome=Outcome.FAILED, overview=overview, message="No room.\nWhat to do: Prune."),
        "c": HostProgress(outcome=Outcome.UPDATED, overview=overview, updated=["the router", "CUDA", "the router"]),
    }
    assert summary.lines(fleet, None) == [
        "c: updated the router, CUDA. Generation 1 serves chat.",
        "a: failed. Generation 1 serves chat.",
        "  No room.",
        "  What to do: Prune.",
        "b: failed. Generation 1 serves chat.",
        "  For the same reason as a.",
    ]


def test_each_entry_of_the_role_is_a_change_that_its_plays_hosts_share():
    run, fresh = Run(play="first", halted="yes", approval=Approval.GIVEN), HostProgress()
    entered = HostProgress(change=run.id)
    assert run.for_entry(fresh, "first") is run
    for later in (run.for_entry(entered, "first"), run.for_entry(fresh, "second")):
        assert later is not run and (later.halted, later.approval) == ("", Approval.UNASKED)
    run.hosts = ["a"]
    assert run.for_entry(entered, "second") is run


def test_a_host_that_dropped_out_is_never_reported_as_fine():
    fleet = {
        "silent": HostProgress(),
        "broke": HostProgress(overview={"generation": 1}),
        "fine": HostProgress(outcome=Outcome.UNCHANGED),
        "doubt": HostProgress(outcome=Outcome.ROLLED_BACK, failures=["x"]),
    }
    hosts = summary.results("run", fleet)["hosts"].values()
    assert [(each["outcome"], each["proven"]) for each in hosts] == [
        ("unreachable", False),
        ("failed", False),
        ("unchanged", True),
        ("rolled back", False),
    ]


def test_progress_has_bytes_rate_and_time_left():
    meter, job = Meter(), {"label": "org/model", "stage": "downloading", "total": 200e9}
    meter.lines({"a": {**job, "done": 19e9, "time": 0}})
    assert meter.lines({"a": {**job, "done": 20e9, "time": 10}}) == [
        "org/model: downloading, 20.0 GB of 200.0 GB, 100.0 MB/s, 30 min left"
    ]
    assert [meter.lines({"a": {**job, "ended": True}}) for _ in range(2)] == [["org/model: done"], []]


def test_a_wrong_id_is_answered_with_the_change_that_waits():
    schedule.require_waiting("b", ["a", "b"])
    with pytest.raises(HearthError, match=r"Change c is not waiting for approval\. What waits is a, b\. "):
        schedule.require_waiting("c", ["b", "a", "b"])
    with pytest.raises(HearthError, match=r"it expired, .* prove it again"):
        schedule.require_waiting("c", [])
