"""Where a checkpoint comes from: the hub, another host's store, or a Hugging Face cache."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from ...base.errors import HearthError
from ...base.system.http import follow
from ...sglang.model_files import File, from_manifest, parse_object
from .access import is_public
from .hub_cache import CachedRepo
from .options import COMMIT, Options
from .store import FORMAT, PINS, folder_name
from .web import BLOCK, Client, Patience, Refused, Transient

# The hub's CDN refuses a plain GET of a file over 50 GB, and serves it in ranges.
WINDOW = 16_000_000_000
_PRIVATE = "On the mirror's host, only root and the group sglang can read private weights."

T = TypeVar("T")
Stream = tuple[int, Iterator[bytes]]  # the offset of the first byte, and the bytes


class Source(ABC):
    """One repository at one place."""

    def __init__(self, place: str, repo: str, options: Options) -> None:
        self.place, self.repo, self.options = place, repo, options
        self.private = False  # whether what it last listed is kept from other accounts there

    @abstractmethod
    def resolve(self, revision: str) -> str:
        """The commit that a branch or tag names."""

    @abstractmethod
    def listing(self, commit: str) -> list[File]:
        """Every file, with its size and hash."""

    @abstractmethod
    def stream(self, commit: str, file: File, offset: int) -> AbstractContextManager[Stream]:
        """Some or all of a file's bytes, from `offset` or else from 0."""

    def probe(self, commit: str, file: File) -> None:  # noqa: B027
        """Raise if we may not read this file. Only the hub has such rules."""

    def read(self, commit: str, file: File) -> bytes:
        """A small file, verified."""
        if file.size > 512 * BLOCK:
            raise HearthError(f"{file.path} of {self.repo} is implausibly large. Do not use this source.")

        def attempt() -> bytes:
            content, hasher = bytearray(), file.hasher()
            with self.stream(commit, file, 0) as (_start, blocks):
                for block in blocks:
                    content += block
                    if len(content) > file.size:
                        break
            hasher.update(content)
            if file.has_hash and hasher.hexdigest() != file.hash:
                raise Transient("its content does not match the listed size and hash (checksum mismatch)")
            return bytes(content)

        return Patience(f"{file.path} from {self.place}", self.options.retries).run(attempt)


def first_of(sources: Sequence[Source], action: Callable[[Source], T]) -> T:
    """Ask each source in turn. If none can help, say why for each."""
    reasons = []
    for source in sources:
        try:
            return action(source)
        except HearthError as error:
            reasons.append(str(error))
    raise HearthError("\n".join(reasons))


@contextmanager
def _http_stream(client: Client, url: str, file: File, offset: int) -> Iterator[Stream]:
    headers = {}
    if file.size > WINDOW:
        headers["Range"] = f"bytes={offset}-{min(offset + WINDOW, file.size) - 1}"
    elif offset:
        headers["Range"] = f"bytes={offset}-"
    try:
        reply = client.open(url, headers)
    except Refused as refusal:
        if refusal.status != 416:
            raise
        reply = client.open(url)
    with reply:
        start = 0
        if reply.status == 206:
            match = re.match(r"bytes (\d+)-", reply.headers.get("Content-Range", ""))
            if not match or int(match[1]) not in (0, offset):
                raise Transient("the server sent another range than the one asked for")
            start = int(match[1])
        yield start, client.blocks(reply)


class Hub(Source):
    def __init__(self, repo: str, options: Options) -> None:
        super().__init__(options.endpoint, repo, options)
        self.client = Client(options.endpoint, options, options.token)
        self.api = f"{options.endpoint}/api/models/{repo}"

    def resolve(self, revision: str) -> str:
        info, _link = self._json(f"{self.api}/revision/{quote(revision, safe='')}", revision)
        commit = str(info.get("sha")) if isinstance(info, dict) else ""
        if not COMMIT.fullmatch(commit):
            raise self._not_a_hub()
        return commit

    def listing(self, commit: str) -> list[File]:
        files: list[File] = []
        seen: set[str] = set()
        url = f"{self.api}/tree/{commit}?recursive=true"
        while url:
            if url in seen or len(seen) > 10_000:
                raise HearthError(f"{self.place} pages the file list of {self.repo} without end. Check the endpoint.")
            seen.add(url)
            rows, link = self._json(url, commit)
            try:
                files += [_listed(row) for row in rows if row["type"] == "file"]
            except (KeyError, TypeError, AttributeError):
                raise self._not_a_hub() from None
            following = re.search(r'<([^>]+)>[^,<]*;\s*rel="?next\b', link)
            url = follow(url, following[1]) if following else ""
        return files

    @contextmanager
    def stream(self, commit: str, file: File, offset: int) -> Iterator[Stream]:
        try:
            with _http_stream(self.client, self._url(commit, file), file, offset) as stream:
                yield stream
        except Refused as refusal:
            if refusal.status in (401, 403):
                raise self._explain(refusal, commit) from None
            raise HearthError(
                f"Cannot get {file.path} of {self.repo}, though it is listed. {refusal} Run again later, or fetch "
                "the model with `hf download --local-dir` and use that folder."
            ) from None

    def probe(self, commit: str, file: File) -> None:
        try:
            self.client.open(self._url(commit, file), method="HEAD").close()
        except Refused as refusal:
            if refusal.status in (401, 403):
                self._open_and_close(commit, file)
        except Transient:
            pass  # the transfer retries, and reports what lasts

    def _open_and_close(self, commit: str, file: File) -> None:
        """A refused HEAD has no body to give the reason, and some proxies refuse every HEAD."""

        def attempt() -> None:
            with self.stream(commit, file, 0):
                pass

        Patience(f"{file.path} from {self.place}", self.options.retries).run(attempt)

    def _url(self, commit: str, file: File) -> str:
        return f"{self.place}/{self.repo}/resolve/{commit}/{quote(file.path)}"

    def _json(self, url: str, revision: str) -> tuple[Any, str]:
        def attempt() -> tuple[Any, str]:
            with self.client.open(url) as reply:
                try:
                    return json.loads(self.client.body(reply)), ", ".join(reply.headers.get_all("Link", []))
                except ValueError:
                    raise Transient("the reply is not JSON, so this may not be a hub") from None

        try:
            return Patience(f"{self.repo} from {self.place}", self.options.retries).run(attempt)
        except Refused as refusal:
            raise self._explain(refusal, revision) from None

    def _not_a_hub(self) -> HearthError:
        return HearthError(f"{self.place} does not answer as a Hugging Face hub does. Check the endpoint.")

    def _exists(self) -> bool:
        try:
            self.client.open(self.api).close()
        except HearthError:
            return False
        return True

    def _explain(self, refusal: Refused, revision: str) -> HearthError:
        repo, page, said, status = self.repo, f"{self.place}/{self.repo}", refusal.said.lower(), refusal.status
        gated = refusal.code == "GatedRepo" or "gated" in said or "restricted" in said
        if refusal.code == "RevisionNotFound" or (status == 404 and not refusal.code and self._exists()):
            cause = f"Revision {revision!r} of {repo} was not found. Check the branch, tag or commit."
        elif status == 401 and self.options.token and (refusal.code != "RepoNotFound" or "invalid cred" in said):
            cause = f"The token was rejected for {repo}: it is invalid, expired or revoked. Set a new checkpoint_token."
        elif refusal.code == "RepoNotFound" or status == 404 or (status == 401 and not gated):
            cause = f"The repository {repo} was not found. Check the spelling of its name. If it is private, " + (
                "this account cannot see it." if self.options.token else "set checkpoint_token."
            )
        elif gated and not self.options.token:
            cause = f"{repo} is gated, and no token was given. Set checkpoint_token (module option: token)."
        elif self.options.token and (re.search("fine-grained|scope", said) or ("permission" in said and not gated)):
            cause = (
                f"The token's scope does not cover {repo}. In the token's settings, "
                "give it permission to read the gated repositories that you can access."
            )
        elif gated and "awaiting" in said:
            cause = f"The licence of {repo} is accepted, and its authors have yet to approve. See {page}."
        elif gated:
            cause = f"This account has not accepted the licence of the gated model {repo}. Accept it at {page}."
        else:
            cause = f"Access to {repo} was refused. Check {page}, the endpoint and the proxy's rules."
        return HearthError(f"{cause} {refusal}")


def _listed(row: dict[str, Any]) -> File:
    large = row.get("lfs")
    if large:
        listed = str(large.get("oid") or large.get("sha256")).removeprefix("sha256:")
        return File(row["path"], large.get("size", row["size"]), "sha256", listed)
    return File(row["path"], row["size"], "git-sha1", str(row.get("oid")))


class Mirror(Source):
    """Another host's store. Its manifest carries the hub's sizes and hashes."""

    @abstractmethod
    def _fetch(self, name: str) -> bytes | None:
        """A record in the repository's folder; None if there is none."""

    def _record(self, name: str, revision: str) -> dict[str, Any]:
        content = self._fetch(name)
        if content is None:
            raise self._lacks(revision)
        record = parse_object(content, f"{name} on the mirror {self.place}")
        if record.get("format") != FORMAT:
            raise HearthError(f"{name} on the mirror {self.place} has an unknown format. Upgrade the collection.")
        return record

    def _lacks(self, revision: str) -> HearthError:
        return HearthError(f"The mirror {self.place} does not hold {self.repo} at {revision}. Download it there first.")

    def resolve(self, revision: str) -> str:
        pins = self._record(PINS, revision).get("pins")
        commit = str(pins.get(revision)) if isinstance(pins, dict) else ""
        if not COMMIT.fullmatch(commit):
            raise self._lacks(revision)
        return commit

    def listing(self, commit: str) -> list[File]:
        manifest = self._record(f"{commit}.json", commit)
        try:
            if (manifest["repo"], manifest["commit"]) == (self.repo, commit):
                self.private = bool(manifest.get("private"))
                return from_manifest(manifest)
        except (KeyError, TypeError):
            pass
        raise HearthError(f"{commit}.json on the mirror {self.place} is not that checkpoint's manifest. Copy it again.")


class FolderMirror(Mirror):
    def _fetch(self, name: str) -> bytes | None:
        try:
            return Path(self.place, folder_name(self.repo), name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _unreadable(self.place, name, error) from error

    def stream(self, commit: str, file: File, offset: int) -> AbstractContextManager[Stream]:
        return _local_stream(self.place, Path(self.place, folder_name(self.repo), commit, file.path), file, offset)


@contextmanager
def _local_stream(place: str, path: Path, file: File, offset: int) -> Iterator[Stream]:
    def blocks() -> Iterator[bytes]:
        try:
            with open(path, "rb", buffering=0) as source:
                source.seek(offset)
                yield from iter(lambda: source.read(BLOCK), b"")
        except OSError as error:
            raise _unreadable(place, file.path, error) from error

    yield offset, blocks()


def _unreadable(place: str, name: str, error: OSError) -> HearthError:
    fix = f"Check the mount. {_PRIVATE}" if isinstance(error, PermissionError) else "Check the mount."
    return HearthError(f"Cannot read {name} on the mirror {place} ({error.strerror}). {fix}")


class HubCache(Source):
    """A mirror that is huggingface_hub's cache. It may hold only some of a repository."""

    def __init__(self, place: str, repo: str, options: Options, cached: CachedRepo) -> None:
        super().__init__(place, repo, options)
        self.cached = cached

    def _lacks(self, what: str) -> HearthError:
        return HearthError(f"The Hugging Face cache {self.place} does not hold {what}. Download it there first.")

    def resolve(self, revision: str) -> str:
        commit = self.cached.commit_of(revision)
        if commit is None:
            raise self._lacks(f"{self.repo} at {revision}")
        return commit

    def listing(self, commit: str) -> list[File]:
        files = self.cached.files(commit)
        if not files:
            raise self._lacks(f"{self.repo} at {commit}")
        if lacking := self.cached.lacks(commit):
            raise self._lacks(f"{', '.join(lacking[:5])} of {self.repo} at {commit}")
        paths = [self.cached.path(commit, file) for file in files]
        self.private = not all(is_public(path) for path in paths if path)
        return files

    def stream(self, commit: str, file: File, offset: int) -> AbstractContextManager[Stream]:
        path = self.cached.path(commit, file)
        if path is None:
            raise self._lacks(f"{file.path} of {self.repo}")
        return _local_stream(self.place, path, file, offset)


class WebMirror(Mirror):
    def __init__(self, place: str, repo: str, options: Options) -> None:
        super().__init__(place, repo, options)
        self.client = Client(place, options)
        self.base = f"{place}/{folder_name(repo)}"

    def _fetch(self, name: str) -> bytes | None:
        def attempt() -> bytes:
            with self.client.open(f"{self.base}/{name}") as reply:
                return self.client.body(reply)

        try:
            return Patience(f"{name} from the mirror {self.place}", self.options.retries).run(attempt)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise self._refused(name, refusal) from None

    @contextmanager
    def stream(self, commit: str, file: File, offset: int) -> Iterator[Stream]:
        try:
            with _http_stream(self.client, f"{self.base}/{commit}/{quote(file.path)}", file, offset) as stream:
                yield stream
        except Refused as refusal:
            raise self._refused(file.path, refusal) from None

    def _refused(self, name: str, refusal: Refused) -> HearthError:
        fix = f"Serve the whole store at {self.place}." + (f" {_PRIVATE}" if self.private else "")
        return HearthError(f"Cannot get {name} from the mirror. {refusal} {fix}")


def sources_of(repo: str, options: Options) -> list[Source]:
    """The mirrors in order, then the hub."""
    return [*(_mirror(place, repo, options) for place in options.mirrors), Hub(repo, options)]


def _mirror(place: str, repo: str, options: Options) -> Source:
    if not place.startswith("/"):
        return WebMirror(place, repo, options)
    cached = CachedRepo.find(place, repo)
    return HubCache(place, repo, options, cached) if cached else FolderMirror(place, repo, options)
