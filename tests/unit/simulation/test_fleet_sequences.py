"""A short run of the fleet's simulation, and proof that it finds each fault by itself when the guard is taken out."""

from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation import history
from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet import aim, clearance, pins, rollback

from tests.simulation.fleet import plays
from tests.simulation.fleet.sequences import play, shortest

SEQUENCES = 200


def test_the_fleet_keeps_its_promises():
    for seed in range(SEQUENCES):
        assert play(seed)[1] is None, shortest(seed)


def guess_without_the_absent(patch):
    patch(rollback, "Clearance", lambda **fields: clearance.Clearance(**{**fields, "absent": []}))


def order_by_the_controllers_clock(patch):
    patch(aim, "newest_runs", lambda pasts: sorted(past["newest"] for past in pasts.values())[-1:])


def take_a_service_back_everywhere(patch):
    def everywhere(wish, pasts, real=rollback.aim):
        if wish.service and wish.to is None:
            return aim.Aim(
                {host: replace(wish, change=None) for host in pasts if aim.remembers(pasts[host], wish.service)}
            )
        return real(wish, pasts)

    patch(rollback, "aim", everywhere)


def pass_a_number_on_to_each_host(patch):
    patch(aim, "_require_one_meaning", lambda wish, pasts: None)
    patch(clearance.Clearance, "_splits", lambda self, hosts: iter(()))


def let_each_rank_go_alone(patch):
    patch(clearance.Clearance, "_rank_problems", lambda self, host, able: iter(()))


def count_parking_as_a_change(patch):
    patch(history, "parked_in", lambda *generations: [])
    patch(clearance.Clearance, "_splits", lambda self, hosts: iter(()))


def overwrite_any_commit(patch):
    patch(history, "require_unchanged", lambda state, target, seen: None)


def look_only_within_the_limit(patch):
    patch(plays.Rollout, "glance", lambda self: [])


def let_the_newest_pin_win(patch):
    def newest(name, host, others):
        holders = [each for each in (host, *others) if name in each["pins"]]
        return max(holders, key=lambda each: each["ended_run"])["pins"][name]

    patch(pins, "_caught_up", newest)


def forget_hosts_that_have_gone_back(patch):
    real = aim.undoing
    patch(aim, "undoing", lambda wish, pasts: real(wish, {host: {**pasts[host], "undone": []} for host in pasts}))


def know_a_change_only_by_its_id(patch):
    patch(aim, "_brought", lambda past, wish: None)
    patch(clearance.Clearance, "_splits", lambda self, hosts: iter(()))


FAULTS = {
    guess_without_the_absent: "a rollback undid another change than was meant",
    order_by_the_controllers_clock: "a rollback left a host with the change",
    take_a_service_back_everywhere: "a rollback undid another change than was meant",
    pass_a_number_on_to_each_host: "a rollback parted hosts that served the same",
    let_each_rank_go_alone: "a rollback split a model",
    count_parking_as_a_change: "a rollback parked a host again",
    overwrite_any_commit: "a rollout overwrote another's commit",
    look_only_within_the_limit: "a new host did not take the fleet's pin",
    let_the_newest_pin_win: "a pin moved by itself",
    forget_hosts_that_have_gone_back: "a second rollback did not repeat the proof",
    know_a_change_only_by_its_id: "a rollback parted hosts that served the same",
}


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_it_finds_the_fault(fault, monkeypatch):
    fault(monkeypatch.setattr)
    for seed in range(10 * SEQUENCES):
        broken = play(seed)[1]
        if broken and broken.args[0] == FAULTS[fault]:
            print(f"{fault.__name__}: found in sequence {seed + 1}")
            return
    pytest.fail("The simulation did not find it.")
