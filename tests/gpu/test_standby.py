"""Rollbacks on one card, under streaming callers. Each stage needs only `install`, and leaves the host idle."""

import time

import pytest

from tests.gpu.test_stages import retire

LARGE = 40 * 10**9
LIMIT_SECONDS = 15
BRIEF = {name: {"skip": "Not the subject here."} for name in ("tool_calls", "json", "retrieval", "speed")}


@pytest.fixture
def idle(card):
    retire(card)
    yield card
    card.ask("end_callers")
    retire(card)
    card.ask("remove_large")


def replace_once(card, record, service):
    """Install the service as `old`, and then replace it by `new`. Returns the plan, and the second generation."""
    card.want({**service, "served_name": "old"}).run("site")
    outcome = card.want({**service, "served_name": "new"}).run("site")
    seen = card.ask("standby", "promotion")
    record["promotion"] = {"steps": seen["steps"], "sleeper": seen["sleeper"]}
    assert outcome.says("STANDBY: ") and not outcome.says("NO STANDBY") and seen["sleeper"], "nothing is asleep"
    return outcome, seen["generation"]


def timed_rollback(card, served_name, **extra):
    """From the command to the first token of that release, as the callers saw it."""
    asked = time.time()
    host_time = card.ask("begin_callers")
    began = time.time()
    offset = min(max(0, host_time - began), host_time - asked)  # of the host's clock: none, unless that cannot be
    outcome = card.run("rollback", promote_rollback_gates=False, **extra)
    requests, seen = card.ask("end_callers"), card.ask("standby", "rollback")
    arrived = [each["first_token"] for each in requests if each["right"] and each["model"] == served_name]
    assert arrived and requests[0]["right"] and requests[0]["model"] != served_name
    seconds = min(arrived) - offset - began
    drain = sum(step["seconds"] for step in seen["steps"] if "requests finish" in step["title"])
    return {
        "seconds": round(seconds, 1),
        "seconds_without_drain": round(seconds - drain, 1),
        "requests": len(requests),
        "failed": sum(not each["right"] for each in requests),
        "failed_statuses": sorted({str(each["status"]) for each in requests if not each["right"]}),
        "longest_wait": round(max(each.get("first_token", 0) - each["asked"] for each in requests), 1),
        "woke": any(step["title"].startswith("Wake") for step in seen["steps"]) and not outcome.says("did not wake"),
        "engines": seen["engines"],
        "steps": seen["steps"],
    }


def test_standby(idle, record):
    """Both sets of weights fit, so only the KV pool goes. The hierarchical cache must work afterwards."""
    outcome, _generation = replace_once(idle, record, idle.service(standby=True, gates=BRIEF))
    assert outcome.says("asleep without its KV pool")
    record["warm"] = warm = timed_rollback(idle, "old")
    assert (warm["woke"], warm["failed"], warm["engines"]) == (True, 0, 1)
    idle.run("verify")
    record["replies"] = idle.ask("sleep_replies")


def test_standby_large(idle, record):
    """The weights go to host memory. The cold figure is the way forward again, which has no sleeper."""
    model = idle.ask("make_large", idle.service()["model"], LARGE)
    if "lacking" in model:
        pytest.skip(model["lacking"])
    record["weights_bytes"] = model["bytes"]
    # With no cap on the KV pool, no card has room for the old weights too. Wide MLPs need short prefills.
    # Without a hierarchical cache SGLang captures prefill graphs, which for such MLPs hold gigabytes through a sleep.
    args = {"max-total-tokens": None, "chunked-prefill-size": 1024, "disable-piecewise-cuda-graph": True}
    service = idle.service(model=model["path"], standby=True, cache=False, args=args, gates={**BRIEF, "cache": None})
    _outcome, generation = replace_once(idle, record, service)
    record["warm"] = warm = timed_rollback(idle, "old")
    record["cold"] = cold = timed_rollback(idle, "new", promote_rollback_to=generation)
    assert (warm["woke"], warm["failed"], warm["engines"], cold["woke"]) == (True, 0, 1, False)
    assert record["promotion"]["sleeper"]["copy"] >= LARGE
    assert warm["seconds_without_drain"] <= LIMIT_SECONDS
