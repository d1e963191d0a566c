"""A cache that huggingface_hub wrote. It is the user's, and is only read.

models--org--name/refs/BRANCH             a commit
models--org--name/snapshots/COMMIT/PATH   a link to the blob; on some file systems, the file itself
models--org--name/blobs/HASH              named by the hash that the hub lists
models--org--name/trees/COMMIT.json       the hub's whole listing; only recent versions write it
models--org--name/.no_exist/COMMIT/PATH   a file that the hub said it does not have
"""

from __future__ import annotations

import json
import os
import pwd
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...base.errors import HearthError
from ...sglang.model_files import File, select
from .options import COMMIT
from .store import folder_name

_LOADED = re.compile(
    r".*\.(py|jinja|model|tiktoken|safetensors|bin|pt)|.*(config|token|template|index|modules|params|tekken)[^/]*\.json"
)
_VOCABULARY = re.compile(r"tokenizer\.json|tekken\.json|vocab\.\w+|.*\.(model|tiktoken)")


@dataclass(frozen=True)
class CachedRepo:
    folder: Path

    @classmethod
    def find(cls, place: str, repo: str) -> CachedRepo | None:
        """`place` is the cache, or the HF_HOME above it."""
        folders = (Path(place, *above, f"models--{folder_name(repo)}") for above in ((), ("hub",)))
        return next((cls(folder) for folder in folders if os.path.isdir(folder)), None)

    def commit_of(self, revision: str) -> str | None:
        with suppress(OSError, ValueError):
            named = revision if COMMIT.fullmatch(revision) else (self.folder / "refs" / revision).read_text().strip()
            return named if COMMIT.fullmatch(named) else None
        return None

    def path(self, commit: str, file: File) -> Path | None:
        """Where its bytes should be. A blob may be there for another commit."""
        named = [self.folder / "blobs" / file.hash] if file.has_hash else []
        for path in (*named, self.folder / "snapshots" / commit / file.path):
            if os.path.isfile(path) and path.stat().st_size == file.size:
                return path.resolve()
        return None

    def files(self, commit: str) -> list[File]:
        """Those that it holds, with the hub's hashes. One that is not a link has a hash only in a listing."""
        if listed := self._listing(commit):
            return [file for file in listed if self.path(commit, file)]
        found, snapshot = [], self.folder / "snapshots" / commit
        for path in filter(os.path.isfile, snapshot.rglob("*")):
            blob = Path(os.readlink(path)).name if path.is_symlink() else ""
            algorithm = "git-sha1" if COMMIT.fullmatch(blob) else "sha256"
            found.append(File(path.relative_to(snapshot).as_posix(), path.stat().st_size, algorithm, blob))
        return found

    def _listing(self, commit: str) -> list[File]:
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            tree = json.loads((self.folder / "trees" / f"{commit}.json").read_bytes())
            return [
                File(path, row["lfs_size"], "sha256", str(row["lfs_sha256"]))
                if row.get("lfs_sha256")
                else File(path, row["size"], "git-sha1", str(row["blob_id"]))
                for path, row in (tree["files"].items() if tree["format_version"] == 1 else ())
            ]
        return []

    def lacks(self, commit: str) -> list[str]:
        """What an engine could load and it does not hold. Without the hub's listing, only the usual is missed."""
        files, listed = self.files(commit), self._listing(commit)
        held = {file.path for file in files}
        wanted = [path for path in self.needed(commit, listed or files) if _LOADED.fullmatch(path)]
        if "tokenizer.json" not in held:  # which has the same words
            wanted += [file.path for file in listed if file.path in ("vocab.json", "vocab.txt", "merges.txt")]
        if not listed and "params.json" not in held:
            usual = ["config.json", "tokenizer_config.json"]
            usual += [] if any(map(_VOCABULARY.fullmatch, held)) else ["tokenizer.json"]
            wanted += [name for name in usual if not (self.folder / ".no_exist" / commit / name).exists()]
        return sorted(set(wanted) - held)

    def needed(self, commit: str, files: list[File]) -> list[str]:
        """Those of these files that a checkpoint keeps. Raises if weights are missing."""
        by_path = {file.path: file for file in files}

        def read(name: str) -> bytes:
            path = self.path(commit, by_path[name])
            if path is None:
                raise HearthError(f"{self.folder} does not hold {name}.")
            return path.read_bytes()

        return select({name: file.size for name, file in by_path.items()}, read, str(self.folder))


def usual_places(given: Iterable[str] = ()) -> Iterator[str]:
    """Where huggingface_hub keeps its cache for any account on this host."""
    yield from given
    yield from filter(None, map(os.environ.get, ("HF_HUB_CACHE", "HF_HOME")))
    homes = {account.pw_dir for account in pwd.getpwall()} | set(map(str, Path("/home").glob("*")))
    yield from (os.path.join(home, ".cache/huggingface/hub") for home in sorted(homes))


def holders(places: Iterable[str], repo: str, revision: str) -> Iterator[str]:
    """The caches that have the weights of this revision."""
    for place in places:
        cached = CachedRepo.find(place, repo)
        with suppress(HearthError, OSError):
            if cached and (commit := cached.commit_of(revision)):
                cached.needed(commit, cached.files(commit))
                yield place
