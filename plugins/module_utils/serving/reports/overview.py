"""Where a host stands: what it serves, and how to try that."""

from __future__ import annotations

import json
import shlex
from typing import Any

from ...base.errors import HearthError
from ...model.machine import Machine
from ...model.protocol import ClusterHosts, Overview
from ...model.release import Release, StoredRelease
from ...sglang.args import parses_reasoning
from ...sglang.routes import RERANK
from ..change import out_of_service
from ..change.checks import own_alias
from ..change.lease import load_change
from ..change.model import Change
from ..change.rollback_mark import last_rollback
from ..change.routing import current_routes
from ..generation import history
from ..generation.state import Generation, Member, State, load_state, releases_of, started
from ..release.store import load_releases

_QUESTION = "What is the capital of France?"
# The health gate has just had the right answer to this, also without sampling.
_CHAT = {"messages": [{"role": "user", "content": f"{_QUESTION} Answer with one word."}], "temperature": 0}
_THINKING_TOKENS = 4096  # a model that reasons first would spend a small limit before its answer
_EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "chat": ("/v1/chat/completions", {**_CHAT, "max_tokens": 64}),
    "embedding": ("/v1/embeddings", {"input": _QUESTION}),
    "rerank": (RERANK, {"query": _QUESTION, "documents": ["Cats are pets.", "Paris is the capital of France."]}),
}


def live_generation(state: State, change: Change | None) -> Generation:
    """The generation that has the routes while no change is being carried out."""
    return change.target if change and change.pending else state.current


def overview(machine: Machine) -> Overview:
    state = load_state(machine)
    change = load_change(machine)
    releases = load_releases(machine)
    live = started(live_generation(state, change))
    routes = current_routes(machine)
    running = {name for name, it in machine.servers.inspect_all(releases.values()).items() if it.state == "running"}
    found = Overview(
        generation=state.committed,
        run=state.current["run"],
        last_rollback=last_rollback(machine)["run"],
        serves=_serves(live, releases, routes, running),
        aliases=sorted(alias for alias, owner in routes.items() if owner in running),
        out_of_service=out_of_service.load(machine),
        call=_examples(machine, live, releases),
        clusters=_clusters(state, releases),
    )
    if change and change.pending:
        until_then = f"Until then, that change serves {found['serves']}"
        found["serves"] = f"again if change {change.run} is not approved. {until_then}"
    return found


def _clusters(state: State, releases: dict[str, Release]) -> dict[str, ClusterHosts]:
    """The hosts of each service that spans several, in the committed generation or the one before."""
    found = {}
    for generation in filter(None, [history.previous(state, state.current), state.current]):
        for name in releases_of(generation):
            release = releases.get(name)
            if release and release.cluster:
                found[release.service] = ClusterHosts(hosts=release.cluster["hosts"])
    return found


def _examples(machine: Machine, members: dict[str, Member], releases: dict[str, Release]) -> list[str]:
    """A command to try for each kind of service."""
    calls = {}
    for member in members.values():
        release = releases.get(member["release"])
        if release and member["aliases"] and release.kind not in calls:
            calls[release.kind] = _how_to_call(machine, release, own_alias(release, member))
    if not calls:
        return []
    return ["Try it on the host:", *calls.values()]


def _serves(
    members: dict[str, Member], releases: dict[str, Release], routes: dict[str, str | None], running: set[str]
) -> str:
    """Name the services, and those that are down: one of their aliases leads to no running engine."""
    served = []
    down = []
    for name, member in members.items():
        owners = {routes.get(alias) for alias in member["aliases"]} or {member["release"]}
        if owners <= running or (None not in owners and not owners & releases.keys()):  # a lost record tells nothing
            served.append(f"{name} ({', '.join(member['aliases']) or 'no alias'})")
        else:
            down.append(name)
    text = ", ".join(served) or "nothing"
    if down:
        text += f". Down: {', '.join(down)}"
    return text


def _how_to_call(machine: Machine, release: Release, alias: str) -> str:
    path, fields = _EXAMPLES[release.kind]
    if release.kind == "chat" and isinstance(release, StoredRelease) and parses_reasoning(release.args):
        fields = {**fields, "max_tokens": _THINKING_TOKENS}
    body = shlex.quote(json.dumps({"model": alias, **fields}))
    try:
        url = machine.router.public_url(machine.layout) + path
        words = machine.router.curl_over_tls(machine.layout, url) if url.startswith("https:") else [url]
    except HearthError as error:  # a hint is no reason to stop a rollback, or the run that would mend this
        return str(error)
    key = ' -H "Authorization: Bearer $API_KEY"' if machine.router.needs_key(machine.layout) else ""
    return f"curl -sS {shlex.join(words)}{key} -H 'Content-Type: application/json' -d {body}"
