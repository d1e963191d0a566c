"""Which services an inventory asks a generation to have. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...base.errors import HearthError
from ...model.release import AdoptedServer, is_follower
from ..release.binding import Binding, Candidate
from .state import Member, State, routes_of


def wanted_members(binding: Binding, serving: Mapping[str, Member], newest: Mapping[str, Member]) -> dict[str, Member]:
    """The services, and each adopted server whose name and GPUs are unclaimed, with the aliases left to it.

    A parked service takes nothing from an adopted server that is `serving`, and gives nothing back to one either.
    `newest` are the serving members too, or those of a change that waits for approval.
    """
    members, parked = {}, {}
    for candidate in binding.candidates:
        name = candidate.service["name"]
        members[name] = _member(candidate, newest.get(name))
        if members[name]["state"] != "started":
            parked[name] = members[name]
    started_aliases = _aliases(members, without=parked)
    parked_aliases = _aliases(parked)
    for spec, server in binding.adopted:
        has = _aliases({name: each for name, each in serving.items() if each["release"] == server.id})
        claimed_gpus = set(binding.idle_gpus)
        for candidate in binding.candidates:
            if not has or candidate.service["name"] not in parked:
                claimed_gpus.update(candidate.identity.gpus)
        unclaimed = set(spec["aliases"]) - started_aliases - (parked_aliases - has)
        if unclaimed and spec["name"] not in members and claimed_gpus.isdisjoint(server.gpus):
            members[spec["name"]] = _adopted(server, unclaimed)
    answered = _aliases(members, without=parked)
    for member in parked.values():
        member["aliases"] = [alias for alias in member["aliases"] if alias not in answered]
    return members


def _member(candidate: Candidate, serving: Member | None) -> Member:
    service = candidate.service
    member = Member(
        release=candidate.identity.id, aliases=[], gates={}, resolved=service["resolved"], state=service["state"]
    )
    if not is_follower(candidate.identity):
        member["aliases"] = sorted(service["aliases"])
        member["gates"] = service["gates"]
    if serving and _given(member["gates"]) == _given(serving["gates"]):
        member["gates"] = serving["gates"]
    return member


def _given(gates: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The gates without their empty options, so that a gate can gain one and make no new generation."""
    given = {}
    for gate, options in gates.items():
        given[gate] = {name: value for name, value in options.items() if value is not None}
    return given


def _aliases(members: Mapping[str, Member], without: Collection[str] = ()) -> set[str]:
    aliases = set()
    for name, member in members.items():
        if name not in without:
            aliases.update(member["aliases"])
    return aliases


def newly_adopted(state: State, binding: Binding) -> dict[str, Member]:
    """The adopted servers that no generation has held yet."""
    new = {}
    for spec, server in binding.adopted:
        if not state.has_held(server.id):
            new[spec["name"]] = _adopted(server, spec["aliases"])
    taken = new.keys() & state.current["services"]
    taken |= _aliases(new) & routes_of(state.current).keys()
    if taken:
        raise HearthError(
            f"sglang_adopt claims {', '.join(sorted(taken))}, which generation {state.committed} already serves. "
            "Give the adopted server a name and aliases of its own."
        )
    return new


def _adopted(server: AdoptedServer, aliases: Iterable[str]) -> Member:
    return Member(release=server.id, aliases=sorted(set(aliases)), gates={}, resolved={}, state="started")
