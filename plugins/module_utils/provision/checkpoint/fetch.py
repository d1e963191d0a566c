"""Bringing one checkpoint in the store to its verified state."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...base.errors import HearthError
from ...base.files import locked, make_folder
from ...base.progress import Progress, human_bytes
from ...sglang.model_files import CONFIGS, File, by_path, select, weights
from .options import Options
from .sources import HubCache, Source, first_of, sources_of
from .store import Entry, size_of
from .transfer import damaged, download


class Fetch:
    def __init__(self, entry: Entry, options: Options) -> None:
        self.entry, self.options = entry, options
        self.sources = sources_of(entry.repo, options)
        self._small: dict[File, bytes] = {}
        self._listed: list[File] = []
        self.private = bool(options.token)
        self.kept: list[Path] = []  # the edits that a repair replaced

    def files(self) -> list[File]:
        """What the checkpoint consists of: by its manifest, else by the first source that has it and lets us in."""
        manifest = self.entry.manifest()
        if manifest:
            return manifest.files
        self._listed = self._listed or first_of(self.sources, self._list)
        return self._listed

    def _list(self, source: Source) -> list[File]:
        label = f"{self.entry.identity} on {source.place}"
        listed = by_path(source.listing(self.entry.commit), label)

        def read(path: str) -> bytes:
            self._small[listed[path]] = source.read(self.entry.commit, listed[path])
            return self._small[listed[path]]

        # Access comes before hashes: a gated repository may list its files and withhold the rest.
        for name in [name for name in CONFIGS if name in listed][:1]:
            read(name)
        files = [listed[path] for path in select({path: file.size for path, file in listed.items()}, read, label)]
        for name in weights(listed, label)[:1]:
            source.probe(self.entry.commit, listed[name])
        for file in files:
            if not file.has_hash:
                raise HearthError(f"{label} gives no hash for {file.path}, so it cannot be verified. Check the source.")
        self.private = self.private or source.private
        passed = self.sources.index(source)  # a cache that cannot list the files may still have most of them
        self.sources = [each for n, each in enumerate(self.sources) if n >= passed or isinstance(each, HubCache)]
        return files

    def read(self, file: File) -> bytes:
        """A small file: from the store if it is sound there."""
        if file in self._small:
            return self._small[file]
        with suppress(OSError):
            content, hasher = (self.entry.path / file.path).read_bytes(), file.hasher()
            hasher.update(content)
            if hasher.hexdigest() == file.hash:
                return content
        return first_of(self.sources, lambda source: source.read(self.entry.commit, file))

    def missing_bytes(self, files: Collection[File]) -> int:
        """The space that fetching these would take, given the parts that are there and what can be linked."""
        twins = self._twins(files)
        fresh = (file for file in files if file.hash not in twins)
        return sum(max(0, file.size - (size_of(self.entry.part(file)) or 0)) for file in fresh)

    def _twins(self, files: Collection[File]) -> dict[str, Path]:
        """Large files to link to, by hash: other commits', and a Hugging Face cache's."""
        twins, caches = self.entry.twins() if files else {}, [it for it in self.sources if isinstance(it, HubCache)]
        for cache, file in itertools.product(caches, files):
            path = cache.cached.path(self.entry.commit, file) if file.algorithm == "sha256" else None
            if path and _can_share(path, self._place()):
                twins.setdefault(file.hash, path)
        return twins

    def _place(self) -> Path:
        return next(folder for folder in self.entry.path.parents if folder.exists())

    def check_space(self, files: Collection[File]) -> None:
        self._require_space(self.missing_bytes(files))

    def _require_space(self, needed: int) -> None:
        needed += min(needed // 100, 1 << 30)  # for the file system's own records, and ours
        place = self._place()
        free = shutil.disk_usage(place).free
        if needed > free:
            raise HearthError(
                f"Not enough disk space for {self.entry.identity}: it needs {human_bytes(needed)} more, and {place} "
                f"has {human_bytes(free)} free. Free some space, or move the store to a larger disk."
            )

    def suspects(self) -> list[File]:
        """The files to hash before they can be trusted. None, on a converged run."""
        files, manifest = self.files(), self.entry.manifest()
        intruder = self.entry.intruder(files)
        if intruder:
            raise HearthError(intruder)
        return files if manifest is None or self.options.verify == "full" else list(self.entry.doubts(manifest))

    def would_change(self, progress: Progress) -> bool:
        if self.entry.manifest() is None:
            self.check_space(self.absent())
            return True
        return bool(damaged(self.entry.path, self.suspects(), progress)) or self.entry.needs_closing(self.private)

    def absent(self) -> list[File]:
        return [file for file in self.files() if size_of(self.entry.path / file.path) != file.size]

    def converge(self, progress: Progress) -> bool:
        """Return whether the checkpoint changed. A file that was only touched is hashed, and is no change."""
        entry = self.entry
        exposed = entry.manifest() is not None and entry.needs_closing(self.private)
        if exposed:
            entry.close()
        if entry.manifest() and not self.suspects():
            return exposed
        with self._turn(progress):
            before, files = entry.manifest(), self.files()
            needed = damaged(entry.path, self.suspects(), progress)
            self.kept = entry.keep_edits(needed)
            if needed and before:
                entry.distrust(before, needed)
            if needed:
                self.check_space(needed)
                make_folder(entry.partial)
            if self.private or entry.is_private():
                entry.close()
            if needed:
                self._gather(needed, progress)
            if needed or before is None or entry.doubts(before):
                entry.publish(files, needed)
            return exposed or bool(needed) or before is None

    def _gather(self, files: list[File], progress: Progress) -> None:
        entry, twins = self.entry, self._twins(files)
        for file in files:
            part = entry.part(file)
            if file in self._small and not part.exists():
                part.write_bytes(self._small[file])
            elif file.hash in twins and size_of(part) != file.size:
                with suppress(OSError):  # a file system without links gets a download
                    part.with_suffix(".link").unlink(missing_ok=True)
                    os.link(twins[file.hash], part.with_suffix(".link"))
                    part.with_suffix(".link").replace(part)
        self._require_space(sum(max(0, file.size - (size_of(entry.part(file)) or 0)) for file in files))
        download(entry, files, self.sources, progress)

    @contextmanager
    def _turn(self, progress: Progress) -> Iterator[None]:
        make_folder(self.entry.path.parent)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.entry.lock, wait=False))
            except BlockingIOError:
                progress("waiting for another download of this checkpoint")
                stack.enter_context(locked(self.entry.lock))
            yield


def _can_share(path: Path, place: Path) -> bool:
    """A link has its file's mode, which is not ours to change. So every account must be able to read it already."""
    found = path.stat()
    return found.st_dev == place.stat().st_dev and found.st_mode & 0o446 == 0o444
