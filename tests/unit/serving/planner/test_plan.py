from dataclasses import replace
from itertools import permutations
from unittest import mock

from ansible_collections.hearth.sglang.plugins.module_utils.model.plan import Claim, Goal, Situation, after
from ansible_collections.hearth.sglang.plugins.module_utils.serving.planner import order
from ansible_collections.hearth.sglang.plugins.module_utils.serving.planner.eviction import Midway
from ansible_collections.hearth.sglang.plugins.module_utils.serving.planner.plan import outages, plan
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

ALIASES = ["a", "b", "c", "d", "e"]
thorough = settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))


@st.composite
def generations(draw, prefix, memory):
    """Up to four releases on six GPUs. Equal GPUs, memory and variant make the same release in both generations."""
    owners = draw(st.lists(st.integers(-1, 3), min_size=6, max_size=6))
    claims = {}
    for slot in sorted(set(owners) - {-1}):
        gpus = frozenset(str(gpu) for gpu, owner in enumerate(owners) if owner == slot)
        ram = draw(st.integers(0, 3)) if memory else 0
        claims[f"{draw(st.sampled_from([prefix, 'same']))}-{''.join(sorted(gpus))}-{ram}"] = Claim(gpus, ram)
    routes = draw(st.dictionaries(st.sampled_from(ALIASES), st.sampled_from([*claims, *claims, None])))
    return claims, routes


@st.composite
def changes(draw, memory=True, standby=False):
    (old, old_routes), (new, new_routes) = draw(generations("old", memory)), draw(generations("new", memory))
    ram = max(sum(claim.memory for claim in each.values()) for each in (old, new)) + draw(st.integers(0, 4))
    now = Situation({**old, **new}, frozenset(old), old_routes, ram)
    standby = {name: draw(st.integers(0, 2)) for name in old if name not in new and standby and draw(st.booleans())}
    return now, Goal(tuple(new), new_routes, proven=frozenset(old), standby=standby)


def walk(now, goal, steps, proven):
    """Yield the host after each step, checking what must hold at all times."""
    running, routes, proven = set(now.running), dict(now.routes), set(proven)
    asleep = dict(now.asleep)
    for step in steps:
        routes = after(routes, step)
        if step.action in ("start", "wake"):
            assert (asleep.pop(step.release, None) is not None) == (step.action == "wake")
            running.add(step.release)
        elif step.action == "stop" and step.release in asleep:
            del asleep[step.release]
        elif step.action == "prove":
            assert step.release in running
            proven.add(step.release)
        elif step.action in ("drain", "stop", "sleep", "keep"):
            assert step.release not in routes.values()
            if step.action == "sleep":
                asleep[step.release] = goal.standby[step.release]
            if step.action in ("stop", "sleep"):
                running.remove(step.release)
                proven.discard(step.release)
        gpus = [gpu for release in running for gpu in now.claims[release].exclusive]
        assert len(gpus) == len(set(gpus)), "a GPU has two owners"
        held = sum(now.claims[release].memory for release in [*running, *asleep]) + sum(asleep.values())
        assert held <= now.memory or step.action not in ("start", "wake"), "a start lacks memory"
        assert set(routes.values()) - {None} <= proven & running, "an alias points at an unproven release"
        yield Situation(now.claims, frozenset(running), routes, now.memory, dict(asleep)), frozenset(proven)


def end_of(now, goal, proven):
    return [(now, proven), *walk(now, goal, plan(now, goal), proven)][-1][0]


@thorough
@given(changes())
def test_a_plan_is_safe_reaches_its_goal_and_leaves_nothing_to_do(change):
    now, goal = change
    end = end_of(now, goal, now.running)
    assert (end.running, end.routes) == (set(goal.releases), goal.routes)
    assert plan(end, Goal(goal.releases, goal.routes, proven=end.running)) == []


@thorough
@given(changes(standby=True))
def test_the_way_back_exists_from_every_prefix(change):
    now, goal = change
    for midway, proven in walk(now, goal, plan(now, goal), now.running):
        back = Goal(tuple(sorted(now.running)), now.routes, proven=proven)
        end = end_of(midway, back, proven)
        assert (end.running, end.routes, end.asleep) == (now.running, now.routes, {})


@thorough
@given(changes(standby=True))
def test_standby_changes_nothing_but_how_a_release_is_left(change):
    now, goal = change
    with_it, without = plan(now, goal), plan(now, replace(goal, standby={}))
    assert outages(now, goal, with_it) == outages(now, goal, without)
    end = end_of(now, goal, now.running)
    waiting = (end.running - set(goal.releases)) | set(end.asleep)
    assert waiting <= set(goal.standby) and end.routes == goal.routes
    assert plan(end, Goal(goal.releases, goal.routes, proven=end.running, spare=frozenset(waiting))) == []


@thorough
@given(changes(memory=False))
def test_no_order_of_starts_interrupts_fewer_aliases(change):
    now, goal = change

    def interrupted(starts):
        up, down = set(goal.releases) & now.running, set()
        for release in starts:
            for alias, old in now.routes.items():
                blocks = old and old not in up and now.claims[old].exclusive & now.claims[release].exclusive
                if blocks and goal.routes.get(alias) not in (None, *up):
                    down.add(alias)
            up.add(release)
        return len(down)

    least = min(interrupted(starts) for starts in permutations(set(goal.releases) - now.running))
    assert len(outages(now, goal, plan(now, goal))) == least


def on(*gpus, memory=0):
    return Claim(frozenset(gpus), memory)


def actions(steps):
    return [f"{step.action} {step.release or ''}".strip() for step in steps]


def test_a_split_rollback_moves_vision_before_it_touches_the_shared_card():
    claims = {"sglang": on("A"), "fp8": on("A"), "bf16": on("B")}
    now = Situation(claims, frozenset({"sglang"}), dict.fromkeys(["primary", "vision", "ocr"], "sglang"), 0)
    goal = Goal(("fp8", "bf16"), {"primary": "fp8", "vision": "bf16", "ocr": "bf16"})
    steps = plan(now, goal)
    assert actions(steps) == [
        *["start bf16", "prove bf16", "route bf16", "prove_routed bf16", "drain sglang", "stop sglang"],
        *["start fp8", "prove fp8", "route fp8", "prove_routed fp8", "settle"],
    ]
    assert outages(now, goal, steps) == {"primary": ["fp8"]}


def test_host_memory_forces_a_stop_where_gpus_do_not():
    claims = {"old": on("A", memory=6), "new": on("B", memory=6)}
    goal = Goal(("new",), {"a": "new"})
    assert actions(plan(Situation(claims, frozenset({"old"}), {"a": "old"}, 10), goal))[0] == "drain old"
    assert actions(plan(Situation(claims, frozenset({"old"}), {"a": "old"}, 12), goal))[0] == "start new"


def test_a_spare_release_stays_loaded_unless_it_is_in_the_way():
    goal = Goal(("old",), {"a": "old"}, spare=frozenset({"failed"}))
    for card, stopped in (("B", False), ("A", True)):
        now = Situation({"old": on("A"), "failed": on(card)}, frozenset({"failed"}), {"a": "failed"}, 0)
        assert ("stop failed" in actions(plan(now, goal))) is stopped


def test_a_dead_release_loses_its_routes_before_it_starts_again():
    now = Situation({"r": on("A")}, frozenset(), {"a": "r"}, 0)
    goal = Goal(("r",), {"a": "r"}, proven=frozenset({"r"}))
    steps = plan(now, goal)
    assert actions(steps)[:4] == ["withdraw", "start r", "prove r", "route r"]
    assert outages(now, goal, steps) == {}


def test_a_release_sleeps_only_if_the_host_has_memory_for_it():
    claims, goal = (
        {"old": on("A", memory=2), "new": on("A", memory=2)},
        Goal(("new",), {"a": "new"}, standby={"old": 5}),
    )
    assert actions(plan(Situation(claims, frozenset({"old"}), {"a": "old"}, 9), goal))[1] == "sleep old"
    assert actions(plan(Situation(claims, frozenset({"old"}), {"a": "old"}, 8), goal))[1] == "stop old"


def test_an_older_sleeper_goes_before_the_outage_if_it_is_in_the_way_and_otherwise_last():
    for card, place in (("A", 0), ("B", -2)):
        claims = {"older": on("A"), "old": on("A"), "new": on(card)}
        now = Situation(claims, frozenset({"old"}), {"a": "old"}, 9, {"older": 5})
        assert actions(plan(now, Goal(("new",), {"a": "new"}, standby={"old": 5})))[place] == "stop older"


def test_a_sleeper_gives_up_its_memory_before_a_serving_release_does():
    claims = {"old": on("A"), "live": on("A", memory=2), "other": on("B", memory=4)}
    goal = Goal(("live", "other"), {"a": "live", "b": "other"}, frozenset({"live"}), spare=frozenset({"old"}))
    for memory, first in ((11, "start other"), (10, "stop old")):
        assert (
            actions(plan(Situation(claims, frozenset({"live"}), {"a": "live"}, memory, {"old": 5}), goal))[0] == first
        )


@thorough
@given(changes(standby=True))
def test_starting_together_is_as_safe_and_interrupts_no_more_aliases(change):
    now, goal = change
    concurrent = replace(goal, concurrent=frozenset(goal.releases))
    assert end_of(now, concurrent, now.running) == end_of(now, goal, now.running)
    assert outages(now, concurrent, plan(now, concurrent)).keys() == outages(now, goal, plan(now, goal)).keys()


def test_releases_on_separate_cards_start_together_as_far_as_memory_allows():
    claims = {name: on(name, memory=4) for name in "abc"}
    goal = Goal(tuple("abc"), {name: name for name in "abc"}, concurrent=frozenset("abc"))
    for memory, groups in ((12, [("a", "b", "c")]), (8, [("a", "b")]), (4, [])):
        steps = plan(Situation(claims, frozenset(), {}, memory), goal)
        assert [step.together for step in steps if step.together] == groups


def test_services_on_different_cards_are_ordered_apart_so_that_many_cost_little(monkeypatch):
    """Each old release has two heirs, and the one on another card must start first to save its alias."""
    claims, old, new = {}, {}, {}
    for card in range(40):
        claims.update({f"old{card}": on(f"A{card}"), f"first{card}": on(f"B{card}"), f"a{card}": on(f"A{card}")})
        old.update({f"stays{card}": f"old{card}", f"moves{card}": f"old{card}"})
        new.update({f"stays{card}": f"a{card}", f"moves{card}": f"first{card}"})
    now, goal = Situation(claims, frozenset(old.values()), old, 0), Goal(tuple(new.values()), new)
    weighed = []
    evictions = Midway.evictions
    monkeypatch.setattr(Midway, "evictions", lambda host, name: weighed.append(name) or evictions(host, name))
    assert outages(now, goal, plan(now, goal)) == {f"stays{card}": [f"a{card}"] for card in range(40)}
    assert len(weighed) == 4 * 40


@thorough
@given(changes(standby=True))
def test_a_plan_is_as_safe_when_there_is_no_effort_to_spare(change):
    now, goal = change
    with mock.patch.object(order, "EFFORT", 0):
        assert end_of(now, replace(goal, standby={}), now.running).routes == goal.routes
