"""Where a host stands, from its records alone: what a fleet rollback needs to know, and what ends a run."""

from __future__ import annotations

from typing import Any

from ..host.config import HostConfig
from ..host.describe import how_to_call
from ..host.releases import load_releases
from ..host.state import State, load_state, started
from .change import load_change


def standing(config: HostConfig) -> dict[str, Any]:
    state, change = load_state(config.layout), load_change(config.layout)
    live = change.target if change and change.pending else state.current
    served = [f"{name} ({', '.join(member['aliases']) or 'no alias'})" for name, member in started(live).items()]
    return {
        "generation": state.committed,
        "run": state.current["run"],
        "open_run": change and change.attempt["run"],
        "newest_run": max(state.last_run, *(each["run"] for each in state.generations if each["kind"] != "adoption")),
        "serves": ", ".join(served) or "nothing",
        "call": how_to_call(config.layout, live) if served else [],
        "clusters": _clusters(config, state),
    }


def _clusters(config: HostConfig, state: State) -> dict[str, Any]:
    releases = load_releases(config.layout)
    members = [
        member
        for each in (state.generation(state.current["parent"]), state.current)
        if each
        for member in each["services"].values()
    ]
    found = [releases[member["release"]] for member in members if member["release"] in releases]
    return {release["service"]: {"hosts": cluster["hosts"]} for release in found if (cluster := release.get("cluster"))}
