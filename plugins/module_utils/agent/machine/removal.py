"""Taking our units, accounts and files off a host. Whatever else is in our folders stays."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...base import ownership
from ...base.commands import run
from ...base.files import digest, read_if_sound
from ...base.layout import SERVICE_USER, Layout
from ...base.ownership import DIGEST, named
from ...base.progress import human_bytes
from ...base.system import accounts
from ...base.system.systemd import show, systemctl
from ...model.machine import Machine
from ...model.release import StoredRelease
from ...proof.evidence import store as evidence_store
from ...provision.balancer import install as balancer
from ...provision.balancer.hosts import ProberPlaces
from ...provision.build import uv
from ...provision.checkpoint.store import entries, pin_files
from ...provision.cuda import wheels
from ...provision.router import packages as nginx
from ...provision.router.config import render_unit
from ...provision.router.places import ACCOUNT, Places
from ...provision.router.sources import SCRIPTS
from ...serving.release.store import load_releases, release_ids, remove_release, unit_path
from . import disk, page_cache, roots, setup
from .config import CONFIG, CONFIG_COPY


class Removal(NamedTuple):
    label: str
    do: Callable[[], object]


def switch_off(unit: str) -> None:
    if show([unit])[unit]["LoadState"] != "not-found":
        systemctl("disable", "--now", unit, timeout=120)


def front_units(layout: Layout) -> dict[Path, str]:
    """The units of the balancer and the router, with their text, in the order in which to stop them."""
    prober, found = ProberPlaces(layout), nginx.find() or nginx.expected()
    units = {each.unit: render_unit(each, found) for each in _fronts(layout)}
    return {prober.unit: balancer.render_unit(prober, layout), **units}


def _fronts(layout: Layout) -> list[Places]:
    """The balancer's folder is inside the router's, so it comes first."""
    return [Places.of(layout, "balancer"), Places.of(layout)]


def removals(machine: Machine, weights: bool, evidence: bool) -> Iterator[Removal]:
    """What there is of ours. The host's settings go last, so that an interrupted removal finds the rest."""
    layout = machine.layout
    for build in machine.builds.stored(layout):
        label = f"the build {build['id']} ({human_bytes(build['bytes'])})"
        yield Removal(label, partial(machine.builds.remove, layout, build["id"]))
    if weights:
        yield from _weights(machine)
    if evidence and ownership.is_removable(layout.evidence, evidence_store.OURS):
        yield Removal(str(layout.evidence), partial(ownership.sweep, layout.evidence, evidence_store.OURS))
    for path in _caches(machine):
        yield Removal(f"the cache {path}", partial(disk.remove_cache, path))
    for name in release_ids(machine):
        yield Removal(f"the release {name}", partial(_remove_release, machine, name))
    yield from _in_the_roots(layout)
    units = {**front_units(layout), **setup.own_files(machine.config)}
    for path, text in units.items():
        if os.path.lexists(path):
            yield Removal(str(path), partial(_remove_unless_only_copy, layout, path, text))
    for name in (ACCOUNT, SERVICE_USER):
        account = accounts.find(name)
        if account and (name == ACCOUNT or Path(account.pw_dir) == layout.cache):  # or it was there before us
            yield Removal(f"the account {name}", partial(_remove_account, layout, name))
    if os.path.lexists(layout.opt / "agent/current/hearth"):  # late, because this may be running from it
        yield Removal(f"the guard's code in {layout.opt / 'agent'}", partial(setup.remove_code, layout))
    if layout.run.exists():
        yield Removal(str(layout.run), partial(disk.remove, layout.run))
    yield from _files([CONFIG_COPY, CONFIG])


def _weights(machine: Machine) -> Iterator[Removal]:
    store = machine.layout.checkpoints
    stored = machine.checkpoints.stored(store)
    for found in stored:
        label = f"the checkpoint {found['identity']} ({human_bytes(found['bytes'])})"
        yield Removal(label, partial(machine.checkpoints.remove, store, found["path"]))
    if stored or pin_files(store):
        yield Removal(f"the pins in {store}", partial(_remove_pins, store))


def _caches(machine: Machine) -> list[Path]:
    found = {path for name in roots.SHARED["cache"] for path in disk.caches(machine.layout.cache / name)}
    for release in load_releases(machine).values():
        if isinstance(release, StoredRelease):
            found.update(path for path in map(Path, release.caches) if path in disk.caches(path.parent))
    return sorted(found)


def rules(layout: Layout) -> list[tuple[Path, ownership.Rule]]:
    """What is ours in each folder, beside the builds, the releases, the toolkits and the guard's code."""
    prober = ProberPlaces(layout)
    return [
        *_front_rules(prober.balancer, prober.program, prober.hosts, prober.aliases),
        *_front_rules(Places.of(layout)),
        (layout.copies, named(r"state\.copy")),
        (layout.state / "engine-pins", named(rf"{DIGEST}\.json")),
        (layout.state / "cuda", named(rf"lock|{DIGEST}\.json")),
        (layout.state / "turns", named(r"(GPU|MIG)-[\w-]+")),
        (layout.builds, named(r"\.lock|\.pulled/([0-9a-f]{64})?|\.repair-\w+/.*")),
        (layout.opt / "uv", uv.OURS),
        (layout.opt / "cuda", named(r"\.[\d.]+\.new/.*")),
    ]


def _front_rules(front: Places, *more: Path) -> list[tuple[Path, ownership.Rule]]:
    names = [path.name for path in vars(front).values() if isinstance(path, Path) and path.parent == front.home]
    return [
        (front.spool, lambda path, found: path.endswith("/") or found.st_uid == front.spool.stat().st_uid),
        (front.home, named(*map(re.escape, [*names, *SCRIPTS, *(path.name for path in more)]))),
    ]


def _in_the_roots(layout: Layout) -> Iterator[Removal]:
    theirs = [path for root in roots.EXCLUSIVE for path in roots.collisions(layout, root)]
    for manifest in sorted(layout.opt.glob(f"cuda/*/{wheels.MANIFEST}")):
        yield Removal(str(manifest.parent), partial(wheels.remove, manifest.parent))
    for front in _fronts(layout):
        if layout.router not in theirs and (edited := _edited_files(front)):
            label = f"the {front.role}'s edited files, keeping them in {layout.edited}"
            yield Removal(label, partial(_keep, layout, edited))
    for folder, rule in rules(layout):
        if not any(map(folder.is_relative_to, theirs)) and ownership.is_removable(folder, rule):
            yield Removal(str(folder), partial(ownership.sweep, folder, rule))
    records = [layout.state / name for name in roots.RECORDS if (layout.state / name).is_file()]
    ours = [path for path in records if path not in theirs and read_if_sound(path)]
    reserve = layout.state / "reserve"
    if reserve not in theirs and not any(disk.read(reserve) or b""):  # ours holds only zeros
        ours += filter(Path.is_file, [reserve])
    yield from _files(ours)


def _edited_files(front: Places) -> list[Path]:
    """Its configuration has a stamp, which ends with a digest of the scripts and of itself. It cannot tell which."""
    paths = [*(front.home / name for name in SCRIPTS), front.config]
    *scripts, config = ((disk.read(path) or b"").decode(errors="replace") for path in paths)
    stamp = re.search(rf"{DIGEST}-\d+-({DIGEST})", config)
    if stamp and stamp[1] != digest([*scripts, config.replace(stamp[0], "")]):
        return paths
    return []


def _keep(layout: Layout, paths: list[Path]) -> None:
    for path in paths:
        setup.keep_copy(layout, path, ".".join(path.relative_to(layout.router).parts))


def _files(paths: Iterable[Path]) -> Iterator[Removal]:
    return (Removal(str(path), partial(_remove, path)) for path in paths if os.path.lexists(path))


def _remove(path: Path) -> None:
    """A file, or a folder that is empty."""
    if path.is_dir():
        ownership.remove_if_empty(path)
    else:
        path.unlink(missing_ok=True)


def _remove_unless_only_copy(layout: Layout, path: Path, text: str) -> None:
    setup.keep_if_edited(layout, path, text)
    _remove(path)


def _remove_release(machine: Machine, name: str) -> None:
    """Its unit may still run, if its record was lost."""
    unit = unit_path(machine, name)
    if unit.exists():
        systemctl("stop", unit.name, timeout=300, check=False)
        systemctl("reset-failed", unit.name, check=False)
    remove_release(machine, name)


def _remove_pins(store: Path) -> None:
    for path in pin_files(store):
        path.unlink(missing_ok=True)
        ownership.remove_if_empty(path.parent)


def _remove_account(layout: Layout, name: str) -> None:
    """Its group goes with it. The next group to get that id must not get the private weights that stay."""
    for entry in entries(layout.checkpoints):
        for folder in (entry.path, entry.partial):
            if folder.is_dir() and folder.stat().st_gid in accounts.group_ids(name):
                os.chown(folder, -1, 0)
    run(["userdel", name])


def tidy(layout: Layout) -> list[Path]:
    """Have systemd forget our units, and remove our folders where they are empty. Returns what is left in them."""
    systemctl("stop", page_cache.UNIT, check=False)
    systemctl("daemon-reload")
    left: set[Path] = set()
    for root in roots.EXCLUSIVE:
        folder = Path(getattr(layout, root))
        for name in (*roots.EXCLUSIVE[root], *roots.SHARED[root]):
            ownership.remove_if_empty(folder / name)
            if os.path.lexists(folder / name):
                left.add(folder / name)
        if not any(folder / name in left for name in roots.EXCLUSIVE[root]):  # else a later site.yml must know it
            _remove(roots.mark(layout, root))
    usual = Layout()
    for folder in {layout.opt, layout.state, layout.cache} & {usual.opt, usual.state, usual.cache}:
        ownership.remove_if_empty(folder)  # any other may have been there before us
    ownership.remove_if_empty(CONFIG.parent)
    return sorted(left)
