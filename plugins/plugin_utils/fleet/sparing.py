"""Putting hosts into batches, so that each alias keeps a host wherever some order allows it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

Group = tuple[str, ...]  # hosts that share a model


class Serving(NamedTuple):
    """A host's aliases."""

    now: Collection[str] = ()
    interrupted: Collection[str] = ()  # its change takes these down, for a while or for good
    afterwards: Collection[str] = ()


def batches(groups: Sequence[Sequence[str]], canary: int, size: int, hosts: Mapping[str, Serving]) -> list[list[str]]:
    """Keep the groups' order, except that a group waits while an alias needs it.

    A group is never split, even if that makes a batch larger than asked. `hosts` may include some that do not change.
    """
    waiting = [tuple(group) for group in groups]
    aliases = _Aliases(hosts, waiting)
    made: list[list[str]] = []
    while waiting:
        limit = canary if canary and not made else size
        batch: list[str] = []
        unchanged = set(chain(*waiting))
        looks_ahead = aliases.can_spare_all(tuple(waiting))
        for group in list(waiting):
            if batch and len(batch) + len(group) > limit:
                break
            if not aliases.are_spared([*batch, *group], unchanged):
                continue
            if not looks_ahead or aliases.can_spare_all(_without(waiting, group)):
                batch += group
                waiting.remove(group)
        if not batch:  # they wait for each other, as when two hosts swap their aliases
            batch += waiting.pop(0)
        made.append(batch)
    return made


def _without(groups: Sequence[Group], group: Group) -> tuple[Group, ...]:
    return tuple(each for each in groups if each != group)


class _Aliases:
    """Those that can be spared: they are to go on, and more than one host has them before or after."""

    def __init__(self, hosts: Mapping[str, Serving], groups: Sequence[Group]) -> None:
        shared = set()
        for alias in chain(*(each.afterwards for each in hosts.values())):
            if sum(alias in each.now or alias in each.afterwards for each in hosts.values()) > 1:
                shared.add(alias)
        self.hosts = {}
        for host, serving in hosts.items():
            self.hosts[host] = Serving(*(frozenset(shared.intersection(part)) for part in serving))
        self.changing = set(chain(*groups))
        self._known: dict[tuple[Group, ...], bool] = {}

    def are_spared(self, batch: Collection[str], unchanged: Collection[str]) -> bool:
        """Whether each that answers before the batch also answers during it."""
        before, during = set[str](), set[str]()
        for host, serving in self.hosts.items():
            is_done = host in self.changing and host not in unchanged
            answered = set(serving.afterwards if is_done else serving.now)
            before |= answered
            during |= answered.difference(serving.interrupted) if host in batch else answered
        return before == during

    def can_spare_all(self, waiting: tuple[Group, ...]) -> bool:
        """Whether these groups have an order in which none is lost."""
        if waiting and waiting not in self._known:
            rests = (_without(waiting, group) for group in self._worth_trying(waiting))
            self._known[waiting] = any(map(self.can_spare_all, rests))
        return not waiting or self._known[waiting]

    def _worth_trying(self, waiting: tuple[Group, ...]) -> list[Group]:
        """One group of each kind that could go next. One that drops no alias hinders no other, so it is enough."""
        kinds: dict[tuple[Serving, ...], Group] = {}
        for group in waiting:
            if self.are_spared(group, set(chain(*waiting))):
                kind = tuple(self.hosts[host] for host in group if host in self.hosts)
                if all(set(each.now) <= set(each.afterwards) for each in kind):
                    return [group]
                kinds.setdefault(kind, group)
        return list(kinds.values())
