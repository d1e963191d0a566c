"""Checkpoints, as the rest of the collection sees them. `settings` is the role's variables without their prefix."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import locked, make_folder, write_atomic
from ...base.layout import SERVICE_USER
from ...base.progress import Progress, silent
from ...model.checkpoint import CheckpointContents, CheckpointStatus, ModelFile, StoredCheckpoint
from ...model.specs import CheckpointSpec
from ...sglang.model_files import ADAPTER_CONFIG, CONFIGS, check_adapter, is_tensors, parse_object
from . import access, folder
from .options import COMMIT, Options, repo_and_revision
from .store import Entry, entries, read_pins, write_pin


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            fix = "Free some disk space and run again; the download resumes where it stopped."
        else:
            fix = "Check that it is a folder or file that this user may use, on a healthy disk."
        raise HearthError(f"Cannot use {error.filename or 'the checkpoint store'}: {error.strerror}. {fix}") from error


@_disk_errors()
def pin(spec: CheckpointSpec, store: Path, settings: Mapping[str, Any], refresh: bool = False) -> CheckpointSpec:
    """Turn a branch into a commit: the stored one, else (or with `refresh`) the source's. Writes nothing."""
    if spec.get("path"):
        return spec
    repo, revision = repo_and_revision(spec)
    if COMMIT.fullmatch(revision):
        return {"repo": repo, "revision": revision}
    commit = None if refresh else read_pins(store, repo).get(revision)
    return {"repo": repo, "revision": commit or _resolve(repo, revision, Options.from_settings(settings), refresh)}


def _resolve(repo: str, revision: str, options: Options, refresh: bool) -> str:
    from .sources import first_of, sources_of
    from .web import Unavailable

    sources = sources_of(repo, options)
    if refresh and options.mirrors:
        # Only the hub knows where a branch is now. A host that cannot reach it follows its mirrors.
        try:
            return sources.pop().resolve(revision)
        except Unavailable:
            pass
    return first_of(sources, lambda source: source.resolve(revision))


def _entry(pinned: CheckpointSpec, store: Path) -> Entry:
    repo, commit = repo_and_revision(pinned)
    if not COMMIT.fullmatch(commit):
        raise HearthError(f"{commit!r} is not a full commit of {repo}. Pin the checkpoint first.")
    return Entry(store.absolute(), repo, commit)


@_disk_errors()
def status(pinned: CheckpointSpec, store: Path) -> CheckpointStatus:
    """Say whether a checkpoint can be served. Offline and read-only; opens no weights."""
    problem: str | None = None
    if pinned.get("path"):
        path = Path(pinned["path"])
        found = folder.scan(path)
        identity, size = folder.identity(found), 0
        try:
            size = sum(folder.check(path, found, pinned.get("adapter", False)).values())
        except HearthError as error:
            problem = str(error)
    else:
        entry = _entry(pinned, store)
        path, identity, manifest = entry.path, entry.identity, entry.manifest()
        size = sum(file.size for file in manifest.files) if manifest else 0
        if manifest is None:
            problem = f"{identity} is {'only partly' if entry.partial.exists() else 'not'} downloaded."
        elif doubts := entry.doubts(manifest):
            file, doubt = next(iter(doubts.items()))
            problem = f"{path / file.path} {doubt}. The next converging run repairs it."
        else:
            problem = entry.intruder(manifest.files)
    return {"ready": not problem, "problem": problem or "", "path": str(path), "identity": identity, "bytes": size}


@_disk_errors()
def describe(pinned: CheckpointSpec, store: Path, settings: Mapping[str, Any]) -> CheckpointContents:
    """The model's configuration and files, before the download. Writes nothing; offline when it is in the store."""
    from .fetch import Fetch

    if pinned.get("path"):
        path = Path(pinned["path"])
        return _description(pinned, str(path), _checked_folder(pinned), lambda name: (path / name).read_bytes(), 0)
    fetch = Fetch(_entry(pinned, store), Options.from_settings(settings))
    files = {file.path: file for file in fetch.files()}
    sizes = {path: file.size for path, file in files.items()}
    missing = fetch.missing_bytes(fetch.absent())
    return _description(pinned, fetch.entry.identity, sizes, lambda name: fetch.read(files[name]), missing)


@_disk_errors()
def copy_small_files(pinned: CheckpointSpec, store: Path, settings: Mapping[str, Any], to: Path) -> None:
    """Put all but the weights into `to`, verified, whether or not the download has reached them."""
    from .fetch import Fetch

    fetch = Fetch(_entry(pinned, store), Options.from_settings(settings))
    files = fetch.files()
    if fetch.private or fetch.entry.is_private():
        access.close(make_folder(to))
    for file in files:
        if not is_tensors(file):
            make_folder((to / file.path).parent)
            write_atomic(to / file.path, fetch.read(file))


def cache_with(spec: CheckpointSpec, settings: Mapping[str, Any], others: Iterable[str]) -> tuple[str | None, bool]:
    """A Hugging Face cache on this host that has the weights, and whether it is a mirror. `others` may be caches."""
    from .hub_cache import holders, usual_places

    mirrors = [place for place in Options.from_settings(settings).mirrors if place.startswith("/")]
    found = next(holders(usual_places([*mirrors, *others]), *repo_and_revision(spec)), None)
    return found, found in mirrors


def _description(
    spec: CheckpointSpec, label: str, sizes: dict[str, int], read: Callable[[str], bytes], missing: int
) -> CheckpointContents:
    config, quantization = (_adapter_config if spec.get("adapter") else _model_config)(label, sizes, read)
    files = [ModelFile(path=path, size=size) for path, size in sizes.items()]
    return {"config": config, "quantization_config": quantization or None, "files": files, "missing_bytes": missing}


def _model_config(label: str, sizes: dict[str, int], read: Callable[[str], bytes]) -> tuple[Any, Any]:
    def load(name: str) -> dict[str, Any]:
        return parse_object(read(name), f"{name} of {label}")

    name = next((name for name in CONFIGS if name in sizes), None)
    if name is None:
        raise HearthError(f"{label} has no config.json, so SGLang cannot serve it. Name a whole model, not an adapter.")
    config = load(name)
    quantization = config.get("quantization_config") or (config.get("text_config") or {}).get("quantization_config")
    if "hf_quant_config.json" in sizes:
        modelopt = load("hf_quant_config.json")
        quantization = {"quant_method": "modelopt", **modelopt.get("quantization", modelopt), **(quantization or {})}
    return config, quantization


def _adapter_config(label: str, sizes: dict[str, int], read: Callable[[str], bytes]) -> tuple[Any, None]:
    if ADAPTER_CONFIG not in sizes:
        raise HearthError(f"{label} has no {ADAPTER_CONFIG}. Name a LoRA adapter under `adapters`, not a whole model.")
    return check_adapter(read(ADAPTER_CONFIG), label), None


def _checked_folder(spec: CheckpointSpec) -> dict[str, int]:
    path = Path(spec["path"])
    sizes = folder.check(path, folder.scan(path), spec.get("adapter", False))
    folder.check_lengths(path, sizes)
    return sizes


@_disk_errors()
def ensure(
    spec: CheckpointSpec,
    store: Path,
    settings: Mapping[str, Any],
    progress: Progress = silent,
    commit: str | None = None,
    refresh: bool = False,
    check_mode: bool = False,
) -> dict[str, Any]:
    """Download, verify and repair. `commit` is what the spec's branch was already resolved to; it becomes its pin."""
    from .fetch import Fetch

    options = Options.from_settings(settings)
    if spec.get("path"):
        _checked_folder(spec)
        return {"changed": False, "path": str(Path(spec["path"])), "commit": None}
    repo, revision = repo_and_revision(spec)
    is_branch = not COMMIT.fullmatch(revision)
    pinned_at = read_pins(store, repo).get(revision) if is_branch else revision
    wanted = commit if commit and is_branch else pin(spec, store, settings, refresh)["revision"]
    entry = _entry({"repo": repo, "revision": wanted}, store)
    fetch = Fetch(entry, options)
    if check_mode:
        changed = fetch.would_change(progress)
    else:
        if entry.manifest() is None:
            fetch.check_space(fetch.absent())  # a wrong name, a refusal or a small disk leaves no trace
        # A first pin comes before the download, so that it resumes on the same commit.
        # A pin moves after it, so that a failed move leaves the old checkpoint in use.
        if pinned_at is None and write_pin(store, repo, revision, wanted, move=bool(commit or refresh)) != wanted:
            return ensure(spec, store, settings, progress)
        changed = fetch.converge(progress)
        if pinned_at not in (None, wanted):
            write_pin(store, repo, revision, wanted, move=True)
    result = {"changed": changed or pinned_at != wanted, "path": str(entry.path), "commit": entry.commit}
    if fetch.kept:
        result["lines"] = [f"A changed file of {entry.identity} was replaced. It is kept as {at}." for at in fetch.kept]
    return result


@_disk_errors()
def unreadable(path: str | Path, user: str = SERVICE_USER) -> str | None:
    """Say why the service account could not read a model folder that exists; None if it can."""
    return folder.unreadable(Path(path), user)


@_disk_errors()
def stored(store: Path) -> list[StoredCheckpoint]:
    """What we downloaded, unfinished checkpoints too. A file that commits share is counted in each."""
    return [
        {"path": str(each.path), "identity": each.identity, "bytes": each.bytes_on_disk(), "kept": each.keep.exists()}
        for each in entries(store.absolute())
    ]


@_disk_errors()
def known_path(spec: CheckpointSpec, store: Path) -> str | None:
    """The folder that a spec means on this host, if that can be told with no network."""
    if spec.get("path"):
        return spec["path"]
    repo, revision = repo_and_revision(spec)
    commit = revision if COMMIT.fullmatch(revision) else read_pins(store, repo).get(revision)
    return str(Entry(store.absolute(), repo, commit).path) if commit else None


def _exposed(store: Path, has_token: bool) -> list[Entry]:
    """Nothing says which of the weights that are there took a token, so with one, all count as private."""
    has_token = has_token or bool(os.environ.get("HF_TOKEN"))
    return [each for each in entries(store.absolute()) if each.needs_closing(has_token)]


@_disk_errors()
def exposed(store: Path, has_token: bool) -> list[str]:
    """The private checkpoints that are not left to root and the engines' group alone."""
    return [each.identity for each in _exposed(store, has_token)]


@_disk_errors()
def close(store: Path, has_token: bool) -> None:
    """Close what `exposed` lists."""
    for each in _exposed(store, has_token):
        each.close()


def keep(spec: CheckpointSpec, commit: str, store: Path) -> None:
    """Have prune spare a stored checkpoint, although no release may use it."""
    with suppress(OSError):  # nothing can be pruned from a store that cannot be written
        _entry({"repo": spec["repo"], "revision": commit}, store).keep.touch()


@_disk_errors()
def remove(store: Path, path: str | Path) -> None:
    """Delete a checkpoint that `stored` lists. Its pin stays, so its branch still means the same commit.

    A file that somebody added or edited stays too.
    """
    from .transfer import damaged

    entry = next((each for each in entries(store.absolute()) if each.path == Path(path).absolute()), None)
    if entry is None and not os.path.lexists(path):
        return
    if entry is None or entry.path.is_symlink():
        raise HearthError(f"{path} is not a checkpoint that hearth.sglang downloaded to {store}, so it stays.")
    try:
        with locked(entry.lock, wait=False):
            manifest = entry.manifest()
            entry.delete(damaged(entry.path, entry.written_to(manifest.files if manifest else []), silent))
    except BlockingIOError:
        raise HearthError(f"{entry.identity} is being downloaded or verified. Remove it afterwards.") from None
