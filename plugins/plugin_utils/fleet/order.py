"""Which change came after which. Only what the hosts have recorded counts, and no clock."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ...module_utils.model.past import Past, Standing
from ...module_utils.model.protocol import Surveyed


def ended_runs(hosts: Collection[Standing]) -> list[str]:
    """The changes that one which begins now comes after. One that is still open anywhere may yet outlast it."""
    ended = {host["ended_run"] for host in hosts}
    return sorted(ended - {host["open_run"] for host in hosts} - {""})


def changed_meanwhile(approved: str, surveys: Mapping[str, Surveyed]) -> list[str]:
    """The hosts on which another change was committed while this one waited for its approval."""
    waiting = [each["standing"] for each in surveys.values() if each["standing"]["open_run"] == approved]
    seen = next((each["open_after"] for each in waiting), None)
    if seen is None:
        return []
    changed = []
    for host, survey in surveys.items():
        last = survey["standing"]["ended_run"]
        if last == survey["overview"]["run"] and last not in ("", approved, *seen):
            changed.append(host)
    return changed


def newest_runs(pasts: Mapping[str, Past]) -> list[str]:
    """The hosts' last changes that no other of them is known to follow. Of several, nobody knows the newest."""
    follows = _follows(pasts.values())
    last = [run for run in dict.fromkeys(past["newest"] for past in pasts.values()) if run]
    earlier = {run: _all_before(run, follows) for run in last}
    newest = []
    for run in last:
        if not any(run in earlier[other] and other not in earlier[run] for other in last):
            newest.append(run)
    return newest


def _follows(pasts: Iterable[Past]) -> dict[str, set[str]]:
    """For each change, those that it saw when it looked, and the one before it on each of its hosts."""
    follows: dict[str, set[str]] = {}
    for past in pasts:
        before: list[str] = []
        for change in past["begun"]:
            follows.setdefault(change["run"], set()).update(change["after"], before)
            before = [change["run"]]
    return follows


def _all_before(run: str, follows: Mapping[str, set[str]]) -> set[str]:
    found: set[str] = set()
    waiting = [run]
    while waiting:
        new = follows.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
