"""Putting hosts into batches, so that each alias keeps a host wherever some order allows it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple


class Serving(NamedTuple):
    """A host's aliases."""

    now: Collection[str] = ()
    interrupted: Collection[str] = ()  # its change takes these down, for a while or for good
    afterwards: Collection[str] = ()


def batches(groups: Sequence[Sequence[str]], canary: int, size: int, hosts: Mapping[str, Serving]) -> list[list[str]]:
    """Keep the groups' order, except that a group waits while an alias needs it.

    A group is never split, even if that makes a batch larger than asked. `hosts` may include some that do not change.
    """
    waiting = sorted(groups, key=lambda group: _only_gives_up(group, hosts))
    made: list[list[str]] = []
    while waiting:
        limit = canary if canary and not made else size
        batch: list[str] = []
        for group in list(waiting):
            if batch and len(batch) + len(group) > limit:
                break
            if not _must_wait(group, batch, set(chain(*made)), hosts):
                batch += group
                waiting.remove(group)
        if not batch:  # they wait for each other, as when two hosts swap their aliases
            batch += waiting.pop(0)
        made.append(batch)
    return made


def _only_gives_up(group: Sequence[str], hosts: Mapping[str, Serving]) -> bool:
    """Such a group goes last, since until then it can cover for the others."""
    own = [hosts[host] for host in group if host in hosts]
    return any(set(each.afterwards) < set(each.now) for each in own)


def _must_wait(group: Sequence[str], batch: list[str], done: set[str], hosts: Mapping[str, Serving]) -> bool:
    """Whether it would take the last of an alias that another host is going to serve."""
    taken, kept, coming = set[str](), set[str](), set[str]()
    for host, serving in hosts.items():
        answered = set(serving.afterwards if host in done else serving.now)
        if host in group:
            taken |= answered.intersection(serving.interrupted)
        else:
            coming.update(serving.afterwards)
        if host in group or host in batch:
            answered.difference_update(serving.interrupted)
        kept |= answered
    return bool((taken - kept) & coming)
