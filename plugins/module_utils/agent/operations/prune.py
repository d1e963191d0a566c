"""Freeing what no kept generation needs. Only what we made is ever removed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.progress import human_bytes
from ...model.machine import Machine
from ...model.protocol import Caller, Done, Prune
from ...model.release import StoredRelease
from ...model.specs import ServiceSpec
from ...serving.change.lease import busy, host_lock, load_change
from ...serving.change.snapshot import Snapshot
from ...serving.generation.history import kept_releases
from ...serving.generation.ledger import Ledger
from ...serving.generation.state import load_state, releases_of
from ...serving.release.store import edited_files, lost_notice, release_ids, remove_release
from ...sglang.hicache.tier import STORAGE_DIR

_PATH_START = re.compile(r"""(?:^|(?<=[\s=:,;"'@]))/""")
_PATH_END = re.compile(r"""[\s:,;"']|$""")


def prune(machine: Machine, caller: Caller, request: Prune) -> Done:
    if request.keep < 1:
        raise HearthError("promote_keep_generations must be at least 1: the committed generation is always kept.")
    layout, services = machine.layout, request.inventory["wanted"]["services"] if request.inventory else []
    with host_lock(machine, patience=3):
        change = load_change(machine)
        if change and not change.pending:
            raise busy(change)
        if machine.jobs_running():
            raise HearthError("A build or download is running on this host. Prune when it has been promoted.")
        snapshot = Snapshot(machine)
        in_use = {*(each.id for each in snapshot.occupying), *(releases_of(change.target) if change else ())}
        ours = [each for each in snapshot.stored.values() if isinstance(each, StoredRelease)]
        state = load_state(machine)
        lost = {*release_ids(machine), *releases_of(state.current)} - snapshot.stored.keys()
        kept = kept_releases(state, request.keep) | in_use | set(filter(None, snapshot.routes.values()))
        fetched = [each for each in machine.checkpoints.stored(layout.checkpoints) if each["kept"]]
        fetched = [] if request.fetched else fetched
        named = {each["path"] for each in fetched}
        for service in services:
            named.update(_named_by(machine, service))
        kept = _with_those_they_reach(machine, ours, kept, named)
        removals = list(_removals(machine, ours, kept, lost, named))
        if removals and not caller.check_mode:
            Ledger(machine, load_state(machine), snapshot.stored).save()
            for _label, remove in removals:
                remove()
            machine.servers.reload()
            machine.builds.trim_cache(layout)
    lines = [f"{'Would remove' if caller.check_mode else 'Removed'} {label}" for label, _remove in removals]
    notes = [f"{lost_notice(name)} Every build, checkpoint and cache is kept for it." for name in sorted(lost & kept)]
    if fetched:
        names = ", ".join(each["identity"] for each in fetched)
        notes.append(f"Kept {names}, which the role checkpoint fetched. -e promote_prune_fetched=true ends that.")
    return Done(changed=bool(removals), lines=(lines or ["Nothing to remove."]) + notes)


def _paths_in(value: Any) -> Iterator[str]:
    """Whatever may be a path in some flags or variables. A path may hold a space, so each possible end is tried."""
    if isinstance(value, dict):
        value = [each for name, each in value.items() if name != STORAGE_DIR]  # which holds every release's pages
    if isinstance(value, list):
        for each in value:
            yield from _paths_in(each)
    elif isinstance(value, str):
        for start in _PATH_START.finditer(value):
            for end in _PATH_END.finditer(value, start.end(), start.end() + 4096):
                yield value[start.start() : end.start()]


def _named_by(machine: Machine, service: ServiceSpec) -> Iterator[str]:
    """The paths that a service of the inventory needs, whether or not it has a release yet."""
    layout, engine = machine.layout, service["engine"]
    for spec in filter(None, [service["checkpoint"], service["draft"], *service["adapters"].values()]):
        if path := machine.checkpoints.known_path(spec, layout.checkpoints):
            yield path
    if build := machine.builds.known_id(engine, layout):
        yield from _of_build(machine, build)
    sources = [engine.get(key) for key in ("path", "git", "python", "packages")]
    yield from _paths_in([service["args"], service["env"], service["secrets"]["texts"], sources])


def _of_build(machine: Machine, build: str) -> list[str]:
    return [str(machine.layout.builds / build), str(machine.layout.cache / "jit" / build)]


def _reached(machine: Machine, staying: list[StoredRelease], named: set[str], folders: list[Path]) -> set[Path]:
    """Those of the folders that these releases or paths need."""
    layout, starts = machine.layout, set(named)
    for release in staying:
        starts.update(_of_build(machine, release.engine["build"]), release.caches)
        starts.update(each["path"] for each in release.checkpoints.values())
        starts.update(_paths_in([release.args, release.env, release.secrets["texts"]]))
    return machine.disk.reached(map(Path, starts), folders, [layout.opt, layout.state, layout.cache])


def _with_those_they_reach(machine: Machine, ours: list[StoredRelease], kept: set[str], named: set[str]) -> set[str]:
    """The kept releases, and those in whose folder one of their flags names a file."""
    others = [machine.layout.releases / each.id for each in ours if each.id not in kept]
    more = {path.name for path in _reached(machine, [each for each in ours if each.id in kept], named, others)}
    return _with_those_they_reach(machine, ours, kept | more, named) if more else kept


def _removals(
    machine: Machine, ours: list[StoredRelease], kept: set[str], lost: set[str], named: set[str]
) -> Iterator[tuple[str, Callable[[], None]]]:
    """What is to go, and how.

    Releases come first, so that an interrupted prune leaves none that looks whole and is not.
    """
    layout, disk = machine.layout, machine.disk
    keeping_edits = f", keeping its edits in {layout.edited}"
    for name in sorted({*(each.id for each in ours), *lost} - kept):
        is_edited = any(edited_files(machine, each) for each in ours if each.id == name)
        yield f"release {name}{keeping_edits if is_edited else ''}", partial(remove_release, machine, name)
    if lost & kept:  # nothing says what it needs
        return
    builds = {layout.builds / each["id"]: each for each in machine.builds.stored(layout)}
    checkpoints = {Path(each["path"]): each for each in machine.checkpoints.stored(layout.checkpoints)}
    caches = {*disk.caches(layout.cache / "jit"), *disk.caches(layout.cache / "kv")}
    caches |= {path for each in ours for path in map(Path, each.caches) if path in disk.caches(path.parent)}
    needed = _reached(machine, [each for each in ours if each.id in kept], named, [*builds, *checkpoints, *caches])
    for path, build in builds.items():
        if path not in needed:
            label = f"build {build['id']} ({human_bytes(build['bytes'])})"
            label += keeping_edits if machine.builds.inspect(layout, build["id"]).edits else ""
            yield label, partial(machine.builds.remove, layout, build["id"])
    for path, found in checkpoints.items():
        if path not in needed:
            label = f"checkpoint {found['identity']} ({human_bytes(found['bytes'])})"
            yield label, partial(machine.checkpoints.remove, layout.checkpoints, found["path"])
    for path in sorted(caches - needed):
        yield f"cache {path}", partial(disk.remove_cache, path)
