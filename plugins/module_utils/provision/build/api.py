"""Engines on a host. `settings` are the variables of the role sglang_build without their prefix, all optional."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import flush, read_if_sound, write_record
from ...base.layout import Layout
from ...base.progress import Progress, silent
from ...base.system.secrets import without_login
from ...model.build import Build, Integrity
from ...model.specs import EngineSpec
from . import integrity, store
from .identity import is_pinned, kind, split_image
from .lookup import name_of
from .store import Record

GB = 10**9
DISK = {"environment": 12 * GB, "shared": GB // 2, "source": GB, "kernels": 20 * GB, "image": 40 * GB}
LAYERS = 15 * GB  # compressed, which Podman keeps in a temporary folder until the pull ends

stored = store.stored


def pin(spec: EngineSpec, layout: Layout, settings: Mapping[str, Any], refresh: bool = False) -> EngineSpec:
    """The spec with its ref, tag or tree resolved; unchanged if that takes a missing program. Writes nothing."""
    kind(spec)  # refuses a spec with no source, or several
    if is_pinned(spec):
        return spec
    if spec.get("path"):  # read anew each time: it is there to be edited
        from . import tree

        content = tree.name(spec)
        return {**spec, "tree": content} if content else spec
    answer = None if refresh else store.recall(layout, _question(spec))
    if answer is None:
        answer = _resolve(spec, settings, refresh)
    return _answered(spec, answer) if answer else spec


def known_id(spec: EngineSpec, layout: Layout) -> str | None:
    """The id of the build that a spec means on this host, if that can be told with no network."""
    if _has_pin(spec):
        answer = store.recall(layout, _question(spec))
        return name_of(layout, _answered(spec, answer)) if answer else None
    with suppress(HearthError):  # a working tree may be gone
        return name_of(layout, pin(spec, layout, {}))
    return None


def _resolve(spec: EngineSpec, settings: Mapping[str, Any], refresh: bool) -> str | None:
    from . import git, image

    if kind(spec) == "git":
        return git.resolve(spec["git"], spec.get("ref") or "HEAD", settings)
    return image.resolve(spec, settings, refresh)


def _has_image(runtime: str | None, name: str) -> bool:
    from .image import Runtime

    return bool(Runtime(runtime).inspect(name))


def _has_pin(spec: EngineSpec) -> bool:
    return not is_pinned(spec) and not spec.get("path")


def _question(spec: EngineSpec) -> dict[str, str]:
    if spec.get("git"):
        return {"git": without_login(spec["git"]), "ref": spec.get("ref") or "HEAD"}
    reference = split_image(spec["image"])
    return {"image": reference.name, "tag": reference.tag}


def _answer(pinned: EngineSpec) -> str | None:
    return pinned["ref"] if pinned.get("git") else split_image(pinned["image"]).digest


def _answered(spec: EngineSpec, answer: str) -> EngineSpec:
    pinned = spec.copy()
    if spec.get("git"):
        pinned["ref"] = answer
    else:
        pinned["image"] = f"{split_image(spec['image']).name}@{answer}"
    return pinned


def _pin_with_tools(
    spec: EngineSpec, layout: Layout, settings: Mapping[str, Any], progress: Progress, refresh: bool
) -> EngineSpec:
    from . import image, system

    pinned = pin(spec, layout, settings, refresh)
    if is_pinned(pinned):
        return pinned
    if spec.get("image"):
        return _answered(spec, image.resolve_by_pulling(spec, settings, progress))
    system.require_program("git", system.GIT, settings, progress)
    return pin(spec, layout, settings, refresh)


def status(layout: Layout, build_id: str) -> Build | None:
    """The record of a build that is finished and can be started. It may have been edited. Needs no network."""
    record = store.finished(layout, build_id)
    if record is None:
        return None
    if record["kind"] == "image":
        image = record["image"] or ""
        is_whole = all(map(os.path.isfile, record["overlay"])) and _has_image(record["runtime"], image)
        return record if is_whole else None
    return record if all(os.access(path, os.X_OK) for path in (record["python"], record["command"][0])) else None


def inspect(layout: Layout, build_id: str) -> Integrity:
    """What has been edited in a build."""
    record = store.finished(layout, build_id)
    return integrity.inspect(record) if record else Integrity()


def _is_sound(layout: Layout, build_id: str) -> bool:
    found = inspect(layout, build_id)
    return found.recorded and not found.edits


def disk_needed(pinned: EngineSpec, layout: Layout) -> int:
    """An estimate in bytes, for real SGLang, of what `ensure` will add."""
    from .uv import cache_folder

    if is_pinned(pinned) and status(layout, name_of(layout, pinned)):
        return 0
    if kind(pinned) == "image":
        present = _has_image(pinned.get("runtime"), str(split_image(pinned["image"])))
        return 0 if present else DISK["image"]
    if kind(pinned) != "wheel":
        again = pinned.get("path") and any(record.get("source") == pinned["path"] for record in _records(layout))
        kernels = DISK["kernels"] if pinned.get("kernels") == "compiled" else 0
        return DISK["shared" if again else "environment"] + DISK["source"] + kernels
    cached = any(record["version"] == pinned["version"] for record in _records(layout) if record["kind"] == "wheel")
    return DISK["shared" if cached and cache_folder(layout, {}).exists() else "environment"]


def disk_places(specs: Iterable[EngineSpec], layout: Layout, settings: Mapping[str, Any]) -> dict[str, int]:
    """Folder -> the bytes that building these will put there."""
    places: Counter[str] = Counter()
    for spec in specs:
        size = disk_needed(spec, layout)
        if size and kind(spec) == "image":
            from .image import Runtime

            runtime = Runtime(spec.get("runtime"), settings)
            places[runtime.storage()] += size
            if runtime.name == "podman":
                places[runtime.env.get("TMPDIR", "/var/tmp")] = LAYERS  # builds take turns
        else:
            places[str(layout.builds)] += size
    return dict(places)


def ensure(
    spec: EngineSpec,
    layout: Layout,
    settings: Mapping[str, Any],
    progress: Progress = silent,
    pinned: EngineSpec | None = None,
    refresh: bool = False,
) -> Record:
    """Build the engine, anew if it was edited. `pinned` is what `spec` was already resolved to, and becomes its pin."""
    from . import export

    if pinned is None or not is_pinned(pinned):
        pinned = _pin_with_tools(spec, layout, settings, progress, refresh)
    name = name_of(layout, pinned)
    record, changed = status(layout, name), False
    repairs: list[str] = []
    if record is None or not _is_sound(layout, name):
        progress("waiting for other builds")
        with store.building(layout):
            record = status(layout, name)
            if record is None or integrity.record_if_sound(record):
                record, repairs = _build(pinned, name, layout, settings, progress, refresh)
                changed = True
            remade, warnings = _tend_others(layout, name, settings, progress)
            repairs, changed = [*repairs, *remade, *warnings], changed or bool(remade)
    if _has_pin(spec):
        changed = store.remember(layout, _question(spec), _answer(pinned)) or changed
    if settings.get("export_to"):
        changed = export.export(record, layout, settings, progress) or changed
    return {**record, "changed": changed, "repairs": repairs}


def _tend_others(
    layout: Layout, wanted: str, settings: Mapping[str, Any], progress: Progress
) -> tuple[list[str], list[str]]:
    """Builds share their files, so the way back may have an edit too. Returns lines on successes and on failures."""
    remade, warnings = [], []
    for name in store.names(layout):
        try:
            record = store.finished(layout, name)
            store.drop_originals(layout.builds / name)
            if name == wanted or record is None or not integrity.record_if_sound(record):
                continue
            if "spec" not in record:
                raise HearthError(f"Build {name} is edited, and does not record what it was made from.")
            remade += _build(record["spec"], name, layout, {**settings, "constraints": []}, progress, False)[1]
        except (HearthError, OSError) as error:
            warnings.append(f"WARNING: {error} To make that build again, run site.yml with an inventory that uses it.")
    return remade, warnings


def would_change(spec: EngineSpec, layout: Layout, settings: Mapping[str, Any], pinned: EngineSpec) -> bool:
    """What `ensure` would report as changed."""
    from . import export

    record = status(layout, name_of(layout, pinned)) if is_pinned(pinned) else None
    if record is None or inspect(layout, record["id"]).edits:
        return True
    if _has_pin(spec) and store.recall(layout, _question(spec)) != _answer(pinned):
        return True
    return bool(settings.get("export_to")) and not export.is_exported(record, settings)


def _build(
    spec: EngineSpec, name: str, layout: Layout, settings: Mapping[str, Any], progress: Progress, refresh: bool
) -> tuple[Build, list[str]]:
    """Make a build. Also returns a line for the operator, if it replaces one that was edited."""
    from . import image, uv
    from .environment import Environment

    folder, before, damage = store.folder(layout, name), store.finished(layout, name), inspect(layout, name)
    record = {
        "id": name,
        "kind": kind(spec),
        "path": str(folder),
        "git": without_login(spec.get("git") or "") or None,
        "commit": spec.get("ref") or None,
        "source": spec.get("path"),
        "image": None,
        "runtime": None,
        "spec": spec if "git" not in spec else {**spec, "git": without_login(spec["git"])},
    }
    edited = f"Build {name} is not what was built: {damage.describe()}." if damage.edits else ""
    try:
        if before is None:  # what is left of one
            integrity.keep(layout, folder, integrity.edits_in(folder))
        with store.fresh_folder(folder) as place:
            if record["kind"] == "image":
                made = image.build(spec, place, settings, progress)
            else:
                with uv.filling_cache(layout, settings):
                    moves = place != folder
                    made = Environment(spec, place, layout, settings, progress, refresh, moves, before).build()
            record.update(json.loads(json.dumps(made).replace(f"/{place.name}/", f"/{name}/")))
            damage = inspect(layout, name)  # again, since minutes have passed
            kept = integrity.keep(layout, folder, damage.edits)
            flush(place)  # or a power cut could leave a finished build of empty files
            if spans := damage.spans(time.time()):  # an engine may still run what was here
                integrity.note(place, repaired=spans)
            write_record(place / store.RECORD, record)
    except OSError as error:
        raise HearthError(f"The build in {folder} failed: {error}. Check that disk's space and permissions.") from error
    except HearthError as error:
        raise HearthError(f"{edited} It could not be made again. {error}" if edited else str(error)) from error
    where = f" The edits are kept under {kept}." if kept else ""
    return cast(Build, {**record, "format": 1}), [f"{edited} It was made again.{where}"] if edited else []


def _records(layout: Layout) -> list[Record]:
    return [record for record in map(read_if_sound, layout.builds.glob(f"[!.]*/{store.RECORD}")) if record]


def remove(layout: Layout, build_id: str) -> None:
    """Delete a build, and its image if we pulled it and no other build uses it. Its edits are kept aside."""
    from . import image

    folder = store.folder(layout, build_id)
    with store.building(layout):
        record = read_if_sound(folder / store.RECORD) or {}
        integrity.keep(layout, folder, integrity.edits_in(folder))
        for each in (folder, store.replaced_folder(folder), store.beside(folder)):
            store.clear(each)
        if record.get("image") and shutil.which(record["runtime"]):
            mark = image.pull_mark(layout.builds, record["image"])
            if mark.exists() and all(other["image"] != record["image"] for other in _records(layout)):
                run([record["runtime"], "rmi", record["image"]], timeout=600, check=False)  # refused while in use
                mark.unlink()


def trim_cache(layout: Layout) -> None:
    """Drop from uv's cache the packages that no environment links to, so that removed builds free their space."""
    from .uv import cache_folder, drop_unused

    if cache_folder(layout, {}).is_dir():
        with store.building(layout):
            drop_unused(layout)
