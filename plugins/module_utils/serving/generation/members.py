"""Which services an inventory asks a generation to have. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...base.errors import HearthError
from ...model.release import AdoptedServer, is_follower
from ..release.binding import Binding
from .state import Member, State, releases_of, routes_of


def wanted_members(binding: Binding, serving: Mapping[str, Member]) -> dict[str, Member]:
    """The services, and each adopted server whose name and GPUs are unclaimed, with the aliases left to it.

    A parked service takes nothing from an adopted server that is `serving`, and gives nothing back to one either.
    """
    members = {
        each.service["name"]: Member(
            release=each.identity.id,
            aliases=[] if is_follower(each.identity) else sorted(each.service["aliases"]),
            gates={} if is_follower(each.identity) else each.service["gates"],
            resolved=each.service["resolved"],
            state=each.service["state"],
        )
        for each in binding.candidates
    }
    for name in members.keys() & serving.keys():
        if _given(members[name]["gates"]) == _given(serving[name]["gates"]):
            members[name]["gates"] = serving[name]["gates"]
    parked = {name: member for name, member in members.items() if member["state"] != "started"}
    started_aliases, parked_aliases = _aliases(members, without=parked), _aliases(parked)
    for spec, server in binding.adopted:
        has = [alias for each in serving.values() if each["release"] == server.id for alias in each["aliases"]]
        rivals = [each for each in binding.candidates if not has or each.service["name"] not in parked]
        gpus = {gpu for each in rivals for gpu in each.identity.gpus} | set(binding.idle_gpus)
        unclaimed = set(spec["aliases"]) - started_aliases - (parked_aliases - set(has))
        if unclaimed and spec["name"] not in members and not gpus & set(server.gpus):
            members[spec["name"]] = _adopted(server, unclaimed)
    answered = _aliases(members, without=parked)
    for member in parked.values():
        member["aliases"] = [alias for alias in member["aliases"] if alias not in answered]
    return members


def _given(gates: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Without the options that have no value, so that a gate can gain one and make no new generation."""
    return {
        gate: {name: value for name, value in options.items() if value is not None} for gate, options in gates.items()
    }


def _aliases(members: Mapping[str, Member], without: Collection[str] = ()) -> set[str]:
    return {alias for name, member in members.items() if name not in without for alias in member["aliases"]}


def newly_adopted(state: State, binding: Binding) -> dict[str, Member]:
    """The adopted servers that no generation has held yet."""
    seen = {release for each in state.generations for release in releases_of(each)}
    new = {spec["name"]: _adopted(server, spec["aliases"]) for spec, server in binding.adopted if server.id not in seen}
    taken = new.keys() & state.current["services"]
    taken |= {alias for member in new.values() for alias in member["aliases"]} & routes_of(state.current).keys()
    if taken:
        raise HearthError(
            f"sglang_adopt claims {', '.join(sorted(taken))}, which generation {state.committed} already serves. "
            "Give the adopted server a name and aliases of its own."
        )
    return new


def _adopted(server: AdoptedServer, aliases: Iterable[str]) -> Member:
    return Member(release=server.id, aliases=sorted(set(aliases)), gates={}, resolved={}, state="started")
