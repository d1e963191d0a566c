"""Moving and hashing the bytes: several files at once, each read a single time."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ...base.errors import HearthError
from ...base.progress import Progress
from ...sglang.model_files import File
from .sources import Source, first_of
from .store import Entry, size_of
from .web import LEAST_RATE, Patience, Stalled, Transient

_HASH_BLOCK = 1 << 19  # small enough for a core's cache, large enough that threads seldom queue for the interpreter
_WRITE_BEHIND = 16 << 20
_CORRUPT_TRIES = 3


class _Cancelled(Exception):
    """Another file failed, or the run was interrupted."""


class Batch:
    """Runs one job for each file, largest first. Progress is reported from the calling thread."""

    def __init__(self, files: Collection[File]) -> None:
        self.done = dict.fromkeys(files, 0)
        self.cancel = threading.Event()

    def reached(self, file: File, offset: int) -> None:
        if self.cancel.is_set():
            raise _Cancelled
        self.done[file] = offset

    def run(self, job: Callable[[File], None], workers: int, stage: str, progress: Progress) -> None:
        total = sum(file.size for file in self.done)
        with ThreadPoolExecutor(workers) as pool:
            pending = {pool.submit(job, file) for file in sorted(self.done, key=lambda file: -file.size)}
            try:
                while pending:
                    finished, pending = wait(pending, 0.25, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    progress(stage, sum(self.done.values()), total)
            finally:
                self.cancel.set()
                for future in pending:
                    future.cancel()

    def hash(self, file: File, stream: Any) -> Any:
        hasher, buffer, offset = file.hasher(), memoryview(bytearray(_HASH_BLOCK)), 0
        while count := stream.readinto(buffer):
            hasher.update(buffer[:count])
            offset += count
            self.reached(file, offset)
        return hasher


def damaged(folder: Path, files: Collection[File], progress: Progress) -> list[File]:
    """Hash files on every core, and return those that are missing or wrong."""
    found = [file for file in files if size_of(folder / file.path) != file.size]
    batch = Batch(set(files) - set(found))

    def check(file: File) -> None:
        with open(folder / file.path, "rb", buffering=0) as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
            if batch.hash(file, stream).hexdigest() != file.hash:
                found.append(file)

    batch.run(check, len(os.sched_getaffinity(0)), "verifying", progress)
    return sorted(found)


def download(entry: Entry, files: Collection[File], sources: Sequence[Source], progress: Progress) -> None:
    """Leave each file whole, verified and on disk as `entry.part(file)`."""
    batch = Batch(files)

    def fetch(file: File) -> None:
        path = entry.part(file)
        if _is_sound_link(path, file, batch):
            return
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644), "r+b") as stream:
            part = _Part(file, stream, batch)
            if not part.sound:
                first_of(sources, lambda source: part.complete(source, entry.commit))
            stream.flush()
            os.fchmod(stream.fileno(), 0o644)
            os.fsync(stream.fileno())

    batch.run(fetch, sources[0].options.connections, "downloading", progress)


def _is_sound_link(path: Path, file: File, batch: Batch) -> bool:
    """A part that is linked to another commit's or a cache's file is used as it is or dropped, never written to."""
    if size_of(path) is None or path.stat().st_nlink == 1:
        return False
    with open(path, "rb", buffering=0) as stream:
        if batch.hash(file, stream).hexdigest() == file.hash:
            os.fsync(stream.fileno())  # whoever wrote it may not have
            return True
    path.unlink()
    return False


class _Part:
    """A file on its way, with the hash of what it holds so far."""

    def __init__(self, file: File, stream: BinaryIO, batch: Batch) -> None:
        self.file, self.stream, self.batch = file, stream, batch
        self.hasher = batch.hash(file, stream)
        self.offset = stream.tell()
        if self.offset >= file.size and not self.sound:
            self._restart()

    @property
    def sound(self) -> bool:
        return self.offset == self.file.size and self.hasher.hexdigest() == self.file.hash

    def complete(self, source: Source, commit: str) -> None:
        options = source.options
        patience = Patience(f"{self.file.path} from {source.place}", options.retries, self.batch.cancel)
        for _try in range(_CORRUPT_TRIES):
            furthest = self.offset
            while self.offset < self.file.size:
                self.batch.reached(self.file, self.offset)
                try:
                    with source.stream(commit, self.file, self.offset) as (start, blocks):
                        self._receive(start, blocks)
                    if self.offset <= furthest:
                        raise Transient(f"it is truncated: it ends after {self.offset} of {self.file.size} bytes")
                except Transient as error:
                    enough = LEAST_RATE * options.stall_timeout if isinstance(error, Stalled) else 0
                    if self.offset > furthest + enough:
                        patience.failures = 0
                    patience.failed(error)
                furthest = max(furthest, self.offset)
            if self.sound:
                return
            self._restart()
        raise HearthError(
            f"{self.file.path} from {source.place} is corrupt: {_CORRUPT_TRIES} times its content did not match the "
            f"listed size and checksum ({self.file.algorithm} hash {self.file.hash}). Check the source and any proxy."
        )

    def _receive(self, start: int, blocks: Iterator[bytes]) -> None:
        if start != self.offset:
            self._restart()
        flushed = self.offset
        for block in blocks:
            self.stream.write(block)
            self.stream.flush()
            self.hasher.update(block)
            self.offset += len(block)
            if self.offset > self.file.size:
                return
            self.batch.reached(self.file, self.offset)
            if self.offset - flushed >= _WRITE_BEHIND:
                # On pages still dirty this starts the write to disk, so that the last fsync has little left to do.
                with suppress(OSError):
                    os.posix_fadvise(self.stream.fileno(), flushed, self.offset - flushed, os.POSIX_FADV_DONTNEED)
                flushed = self.offset

    def _restart(self) -> None:
        self.stream.seek(0)
        self.stream.truncate()
        self.hasher, self.offset = self.file.hasher(), 0
