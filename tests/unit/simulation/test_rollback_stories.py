"""A rollback in an incident, on the simulated host. The witness watches these too."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import load_change, open_promotion_run
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation import history, state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening import rollback

from tests.simulation.inventory import BULKY, Service
from tests.simulation.machine import CARDS, GB
from tests.simulation.sequences import Host
from tests.simulation.servers import LOAD
from tests.simulation.story import HOUR, LARGE, Story, with_a_past
from tests.unit.simulation.test_stories import answerers, journal, pids, site

A, B = Service("a", (0,), ("a",)), Service("b", (1,), ("b",))
A2, A3, B2 = A._replace(version=2), A._replace(version=3), B._replace(version=2)
BESIDE = A2._replace(cards=(2,))
ENDED = "has taken over this host, and ended this run"


@pytest.fixture
def host():
    story = Story()
    story.guard.restart()
    assert site(story, A).succeeded
    yield story
    story.end()
    assert story.witness.broken == []


def engine(host, served_name):
    return next(each for each in host.machine.servers.engines() if each.release.served_name == served_name)


def seconds(host, command):
    assert command.succeeded, command.error
    return command.closed - command.began


@pytest.mark.parametrize(
    ("take", "cause"),
    [
        (lambda machine, old: machine.lost_cards.add(CARDS[0]), "no longer sees GPU-0"),
        (lambda machine, old: machine.taken_cards.add(CARDS[0]), "is held by python (pid 1"),
        (lambda machine, old: machine.taken_ports.add(old.port), "its port, 30000, is taken"),
        (lambda machine, old: setattr(machine, "taken_memory", 75 * GB), "needs 30.0 GB of host memory"),
        (lambda machine, old: machine.checkpoints.present.discard(old.checkpoints["model"]["path"]), "is missing"),
    ],
)
def test_a_target_that_cannot_start_is_refused_before_anything_stops(host, take, cause):
    old = engine(host, "a0").release
    site(host, A2._replace(memory=10, cards=(2,)))
    take(host.machine, old)
    before = pids(host)
    assert cause in str(host.roll_back().error)
    assert (host.memory.number, answerers(host), pids(host)) == (2, {"a": "a2"}, before)


def test_a_service_that_is_down_for_good_does_not_keep_another_from_going_back(host):
    site(host, A, B)
    site(host, A2, B)
    host.machine.lost_cards.add(CARDS[1])
    host.machine.servers.crash(host.machine.servers.unit(engine(host, "b0").release))
    host.roll_back()
    assert answerers(host)["a"] == "a0"


def test_a_refused_rollback_leaves_a_promotion_alone(host):
    promotion = site(host, A2._replace(trait="slow"), reach=("seconds", 12))
    assert "no generation 9" in str(host.roll_back(to=9).error)
    assert host.let_run(promotion).succeeded


@pytest.mark.parametrize("how", ["rollback", "host_rollback"])
@pytest.mark.parametrize(("trait", "after"), [("slow", 12), ("hangs", 12), ("", 25)], ids=["slow", "stuck", "gate"])
def test_it_outranks_a_promotion_and_returns_to_the_committed_generation(host, how, trait, after):
    site(host, A2)
    promotion = site(host, A3._replace(trait=trait), reach=("seconds", after))
    command = host.roll_back(how)
    assert command.succeeded and command.opened - command.began < 2
    assert ENDED in str(promotion.error)
    assert host.roll_back(how).succeeded  # and a second one stays
    assert (host.memory.number, answerers(host), list(pids(host))) == (2, {"a": "a2"}, ["a2"])


@pytest.mark.parametrize("pause", [0, 70, 600], ids=["in the lease", "while the guard restores", "after that"])
def test_after_ctrl_c_it_goes_to_the_generation_that_last_served(host, pause):
    site(host, A2._replace(trait="slow"))
    host.interrupt(site(host, A3._replace(trait="slow"), reach=("seconds", 12)), "ctrl-c")
    host.clock.run(pause)
    assert host.roll_back().succeeded and answerers(host) == {"a": "a2"}
    host.clock.run(history.AFTERMATH)
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


def test_it_says_that_the_promotion_was_never_committed(host):
    site(host, A2)
    site(host, A3._replace(trait="hangs"), reach=("seconds", 12))
    reply = host.let_run(host.begin("ask", protocol.Rollback()), None).reply
    assert "was never committed: returning to generation 2" in reply["lines"][0]


def test_a_promotion_that_failed_and_said_so_is_not_what_a_rollback_is_about(host):
    site(host, A2)
    assert site(host, A3._replace(trait="wrong")).error
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


@pytest.mark.parametrize("earlier", [[], [A2]], ids=["with nothing to go back to", "with something"])
def test_a_run_that_was_still_downloading_may_not_promote(host, earlier):
    for each in earlier:
        site(host, each)
    downloading = site(host, A3._replace(version=4), download=300, reach=("seconds", 5))
    assert host.roll_back().succeeded
    assert ENDED in str(host.let_run(downloading).error)
    assert answerers(host) == {"a": "a0"}
    assert site(host, A3._replace(version=4)).succeeded


def test_a_fleets_rollback_ends_a_promotion_before_the_hosts_turn(host):
    promotion = site(host, A2._replace(trait="slow"), reach=("seconds", 12))
    assert open_promotion_run(host.machine) == promotion.run
    rollback.halt(host.machine, protocol.Caller("later", "one"))
    assert ENDED in str(host.let_run(promotion).error)
    assert host.clock.run(LOAD * 3, lambda: answerers(host) == {"a": "a0"})


def test_a_rollout_that_undoes_itself_does_not_outrank_a_person(host):
    run = site(host, A2).run
    person = host.roll_back("host_rollback", reach=("seconds", 5))
    with pytest.raises(Exception, match="Another change is in progress"):
        rollback.rollback(host.machine, protocol.Caller(run, "one"), protocol.Rollback(change=run, undoing=True))
    assert host.let_run(person).succeeded


@pytest.mark.parametrize("streams", [0, 1])
def test_it_waits_neither_for_a_hung_releases_requests_nor_for_its_stop(host, streams):
    site(host, A2)
    hung = engine(host, "a2")
    hung.hung, hung.streams = True, [host.clock.now + HOUR] * streams
    assert seconds(host, host.roll_back()) < LOAD + 25


@pytest.mark.parametrize(("length", "finishes"), [(12, True), (250, False)])
def test_a_stream_that_makes_progress_gets_a_short_stated_drain(host, length, finishes):
    site(host, A2)
    end, busy = host.clock.now + length, engine(host, "a2")
    busy.streams.append(end)
    command = host.roll_back("host_rollback", reach=("seconds", 11))
    assert busy in host.machine.servers.engines()
    assert seconds(host, host.let_run(command)) < LOAD + 35
    assert "let its requests finish, for up to 20 s" in journal(host)
    assert ("were still running after 20 s" not in journal(host)) == finishes


def test_a_way_back_that_is_loaded_but_hung_is_started_anew(host):
    site(host, BESIDE, approval="later")
    engine(host, "a0").hung = True
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


def test_editing_gates_does_not_use_up_the_way_back_and_prune_keeps_it(host):
    site(host, A2)
    for edition in (1, 2):
        site(host, A2._replace(gates=edition))
    host.let_run(host.begin("prune", 2))
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


def test_a_second_service_goes_back_as_the_first_did(host):
    for services in ((A, B), (A, B2), (A2, B2)):
        site(host, *services)
    for service in "abab":
        assert host.roll_back(service=service).succeeded
    assert answerers(host) == {"a": "a0", "b": "b0"}


def test_a_full_disk_blocks_no_rollback_however_large_the_history(host):
    for version in range(2, 7):
        site(host, A._replace(version=version, gates=BULKY))
    for to, served in ((None, "a5"), (4, "a4"), (3, "a3")):
        host.machine.disk.free = 0
        assert host.roll_back(to=to).succeeded and answerers(host) == {"a": served}


def test_a_full_disk_does_not_keep_a_deleted_release_folder_from_being_put_back(host):
    before = host.machine.layout.releases / next(iter(host.witness.memory.committed.values()))[0]
    site(host, A._replace(version=2))
    host.machine.disk.remove(before)
    host.machine.disk.free = 0
    assert host.roll_back().succeeded and answerers(host) == {"a": "a0"}


def test_the_witness_sees_a_reserve_that_the_history_has_outgrown():
    host = with_a_past(LARGE)
    host.machine.disk.files[f"{host.machine.layout.state}/reserve"] = bytes(state.RESERVE_BYTES)
    host.roll_back()
    host.end()
    assert [kind for kind, _detail in host.witness.broken] == ["rollback refused: a full disk"]


def test_a_process_from_before_the_repair_does_not_fail_the_run_that_made_it(host):
    servers = host.machine.servers
    release = engine(host, "a0").release
    host.machine.checkpoints.present.discard(release.checkpoints["model"]["path"])
    host.reboot()
    assert host.clock.run(HOUR, lambda: "restore_failed" in journal(host))
    assert host.clock.run(HOUR, lambda: servers.unit(release).state == "running")  # and it is doomed
    assert site(host, A).succeeded and answerers(host) == {"a": "a0"}


def test_a_routed_engine_that_hangs_is_not_started_anew_under_its_route(host):
    engine(host, "a0").hung = True
    host.clock.touch()
    assert not site(host, A._replace(gates=1)).succeeded
    assert host.clock.run(HOUR, lambda: answerers(host) == {"a": "a0"})


@pytest.mark.parametrize("effects", range(1, 20))
def test_what_a_dead_run_left_goes_even_if_the_run_that_replaces_it_dies_too(host, effects):
    host.services = {"a": A, "b": B}
    host.interrupt(host.site(("seconds", 5)), "kill")
    assert len(host.machine.servers.engines()) == 2
    host.interrupt(host.site(("effects", effects)), "kill")
    assert host.clock.run(HOUR, host.witness.is_settled)


def test_a_rollback_while_one_comparison_clears_up_after_another_keeps_the_generation(host):
    site(host, A2)
    variants, options = {"live": A2, "other": A3}, {"own_cards": True, "allow_downtime": True}
    first = host.compare(variants, ("seconds", 1), **options)
    assert host.clock.run(HOUR, lambda: not host.witness.answerer("a"))
    host.clock.run(5)
    host.interrupt(first, "kill")
    host.compare(variants, ("seconds", 1), **options)
    assert host.clock.run(HOUR, lambda: load_change(host.machine).kind == "restore")
    assert host.roll_back().succeeded
    assert (host.memory.number, answerers(host)) == (2, {"a": "a2"})


def test_a_rollback_while_the_guard_clears_up_after_a_comparison_keeps_the_generation(host):
    site(host, A2)
    comparison = host.compare({"live": A2, "other": A3}, ("seconds", 1), own_cards=True, allow_downtime=True)
    assert host.clock.run(HOUR, lambda: not host.witness.answerer("a"))
    host.clock.run(5)
    host.interrupt(comparison, "kill")
    assert host.clock.run(HOUR, lambda: load_change(host.machine).kind == "restore")
    assert host.roll_back().succeeded
    assert (host.memory.number, answerers(host)) == (2, {"a": "a2"})


def test_a_promotion_sees_that_an_earlier_release_has_lost_its_port_before_it_stops_anything(host):
    port = engine(host, "a0").release.port
    site(host, A2)
    host.machine.taken_ports.add(port)
    before = pids(host)
    assert f"a: its port, {port}, is taken" in str(site(host, A).error)
    assert (pids(host), answerers(host)) == (before, {"a": "a2"})


def test_stopping_a_dead_release_does_not_wait_for_a_port_that_another_program_has(host):
    site(host, A, B)
    dead = engine(host, "b0").release
    host.machine.lost_cards.add(CARDS[1])
    host.machine.servers.crash(host.machine.servers.unit(dead))
    host.machine.taken_ports.add(dead.port)
    assert seconds(host, host.roll_back()) < 10 and "still taken" not in journal(host)


def test_a_second_rollback_waits_for_an_engine_that_systemd_has_just_started_again():
    host = Host()
    host.set_up(past=6)
    host.step_the_clock(answer="rollback", pause=0, seconds=7200)
    host.crash(answer="host_rollback", pause=5, then=(), which=0)
    host.teardown()  # the witness raises if that rollback failed, or left an alias down


@pytest.mark.parametrize("effects", range(20, 28))
def test_a_rollback_ends_an_engine_that_a_first_install_starts_while_it_is_on_its_way(effects):
    story = Story()
    story.guard.restart()
    site(story, A._replace(trait="hangs"), reach=("effects", effects))
    command, engines = story.roll_back(), story.machine.servers.engines()
    story.end()
    assert (command.error, engines, story.witness.broken) == (None, [], [])
