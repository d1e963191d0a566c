"""The order of a maintenance, its consent, and the operator's file of tasks."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils import task_file
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import maintenance
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.run import HostProgress


def visit(mark=None, **keys):
    return HostProgress(overview={"clusters": {}, "out_of_service": mark}, **keys)


def serves(*aliases, healthy=True):
    return {"healthy": list(aliases) if healthy else [], "committed": list(aliases)}


def plan(visits, looks, canary=0, size=2):
    order = maintenance.batches(visits, looks, canary, size)
    return order, maintenance.require_consent(order, visits, looks)


def test_the_two_hosts_of_an_alias_are_never_in_one_batch():
    looks = {"a": serves("x"), "b": serves("x"), "c": serves("y"), "d": serves("y")}
    assert plan({host: visit() for host in looks}, looks) == ([["a", "c"], ["b", "d"]], [])


@pytest.mark.parametrize("other", [{}, {"b": serves("x", healthy=False)}, {"b": serves("y")}])
def test_a_last_host_needs_consent_whether_the_other_is_silent_unhealthy_or_serves_something_else(other):
    looks = {"a": serves("x"), **other}
    with pytest.raises(HearthError, match=r"No host but a serves x now.*allow_downtime=true"):
        plan({"a": visit()}, looks)
    (notice,) = plan({"a": visit(allows_outage=True)}, looks)[1]
    assert notice.startswith("OUTAGE: No host but a serves x")


def test_a_healthy_host_outside_the_run_is_enough():
    assert plan({"a": visit()}, {"a": serves("x"), "b": serves("x")}) == ([["a"]], [])


def test_hosts_that_stay_out_do_not_count_for_those_after_them():
    looks = {"a": serves("x"), "b": serves("x")}
    with pytest.raises(HearthError, match="No host but b serves x"):
        plan({host: visit(stays_out=True) for host in looks}, looks, size=1)


def test_a_host_that_failed_before_goes_first_and_alone_and_one_that_is_kept_out_goes_last():
    visits = {"kept": visit({"kept": True}, stays_out=True), "sound": visit(), "failed": visit({"kept": False})}
    looks = {host: serves("x", healthy=host == "sound") for host in visits}
    assert plan(visits, looks) == ([["failed"], ["sound", "kept"]], [])


def test_a_host_that_did_not_say_what_it_serves_is_not_taken_for_an_empty_one():
    with pytest.raises(HearthError, match="a did not say what it serves"):
        plan({"a": visit()}, {})


def test_a_task_file_is_found_beside_the_inventory_as_people_save_it(tmp_path):
    (tmp_path / "patch.yml").write_bytes(b"\xef\xbb\xbf---\r\n\r\n- block:\r\n    - command: uptime\r\n")
    assert task_file.find("maintenance_tasks", "patch.yml", str(tmp_path)) == tmp_path / "patch.yml"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "names no file"),
        ("", "must hold a list"),
        ("command: uptime", "must hold a list"),
        ("- name: [", "is not a file of tasks"),
        ("- hosts: gpu\n  tasks: []", "It is a playbook"),
        ("- block: [uptime]", "must hold a list"),
    ],
)
def test_a_bad_task_file_is_refused(tmp_path, text, said):
    if text is not None:
        (tmp_path / "patch.yml").write_text(text)
    with pytest.raises(HearthError, match=said):
        task_file.find("maintenance_tasks", str(tmp_path / "patch.yml"), None)
