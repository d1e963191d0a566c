"""What apt and dnf have in common: adding a signed source, and installing without doing harm."""

from __future__ import annotations

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from ...commands import run
from ...errors import HearthError
from .. import edits, http
from ..secrets import scrub
from . import keys

Kind = Literal["apt", "dnf"]
_GPG = {"apt": "gpg", "dnf": "gnupg2"}


@dataclass(frozen=True)
class Source:
    name: str  # of its files
    title: str
    url: str
    key_url: str
    fingerprints: Sequence[str]  # any of these may sign it
    variables: tuple[str, str]  # those that set its address and its fingerprint, for messages
    header: str = "Written by hearth.sglang."
    suite: str = "/"  # apt: what follows the address
    keyring: Path | None = None  # apt: where its key must be
    preferences: edits.Files = field(default_factory=dict)  # apt: written with it
    options: str = ""  # dnf: further lines of its entry


@dataclass(frozen=True)
class Installed:
    versions: Mapping[str, str] = field(default_factory=dict)
    unfinished: frozenset[str] = frozenset()  # left half-installed by an interrupted run
    held: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Transaction:
    install: Mapping[str, str | None]  # name -> exact version, or None for the one that the manager picks
    remove: Sequence[str] = ()
    purge: bool = False


class Simulation(NamedTuple):
    added: dict[str, str]  # name -> version; upgrades too
    removed: list[str]


@dataclass
class Manager(ABC):
    kind: ClassVar[Kind]
    timeout: float
    env: Mapping[str, str]
    options: Sequence[str]

    @abstractmethod
    def key_path(self, source: Source) -> Path: ...

    @abstractmethod
    def source_files(self, source: Source) -> edits.Files: ...

    @abstractmethod
    def _fetch_index(self, source: Source) -> subprocess.CompletedProcess[str]: ...

    @abstractmethod
    def prepare(self) -> None:
        """Bring every source's index up to date, and finish an interrupted installation."""

    @abstractmethod
    def installed(self) -> Installed: ...

    @abstractmethod
    def offered(self, source: Source) -> dict[str, list[str]]:
        """Every package of the source, with its versions."""

    @abstractmethod
    def obtainable(self, name: str, version: str | None = None) -> bool:
        """Whether any source has the package."""

    @abstractmethod
    def simulate(self, transaction: Transaction) -> Simulation: ...

    @abstractmethod
    def commit(self, transaction: Transaction) -> None: ...

    def lacking(self, names: Sequence[str]) -> list[str]:
        """Those that no source has today. Asks the sources, and changes nothing but a cache."""
        return [name for name in names if not self.obtainable(name)]

    def install(
        self, names: Sequence[str], advice: str, drivers: Callable[[Mapping[str, str]], Iterable[str]] = lambda _: ()
    ) -> None:
        """Add packages, unless that removes one or touches one that `drivers` picks out. `advice` ends any failure."""
        transaction = Transaction(dict.fromkeys(names))
        try:
            self.prepare()
            added, removed = self.simulate(transaction)
            if removed:
                raise HearthError(f"It would remove {', '.join(removed)}.")
            if drivers(added):
                raise HearthError(f"It would install or change NVIDIA's driver ({', '.join(drivers(added))}).")
            self.commit(transaction)
        except HearthError as error:
            raise HearthError(f"Cannot install {', '.join(names)}. {advice}\n{error}") from error

    def add_source(self, source: Source, check_mode: bool = False) -> bool:
        """Whether it had to. Needs no network when the source is in place. One that does not work is not left."""
        needs_gpg = not keys.has_gpg()
        if needs_gpg and check_mode:
            return True
        if needs_gpg:
            self.install([_GPG[self.kind]], f"It is needed to check the signing key of {source.title}.")
        key_path = self.key_path(source)
        present = edits.content(key_path) or b""
        has_key = not set(keys.fingerprints(present)).isdisjoint(source.fingerprints)
        files = edits.differing(self.source_files(source))
        if check_mode or (has_key and not files):
            return bool(files) or not has_key
        if not has_key:
            # A keyring of somebody else's may serve other sources too.
            theirs = b"" if source.name in key_path.name else present
            files = {key_path: _keyring(source, theirs, armoured=key_path.suffix != ".gpg"), **files}
        changes = edits.Edits()
        try:
            changes.write(files)
            self.refresh(source)
        except BaseException:
            changes.undo()
            raise
        return True

    def refresh(self, source: Source) -> None:
        signers = " or ".join(source.fingerprints)
        problem = f"The repository {source.url} is unreachable, or is not signed by the key {signers}."
        require(self._fetch_index(source), f"{problem} Check {source.variables[0]} and the host's proxy.")

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        quiet = {"DEBIAN_FRONTEND": "noninteractive", "APT_LISTCHANGES_FRONTEND": "none"}
        no_restarts = {"NEEDRESTART_SUSPEND": "1", "NEEDRESTART_MODE": "l"}
        return run(words, self.timeout, False, {**quiet, **no_restarts, **self.env}, umask=0o022)


def require(result: subprocess.CompletedProcess[str], failure: str = "") -> str:
    """What a program printed; if it failed, an error with the end of that."""
    if result.returncode:
        said = (result.stdout + result.stderr).strip().splitlines()[-20:]
        raise HearthError(scrub("\n".join([failure or f"{result.args[0]} failed:", *said])))
    return result.stdout


def _keyring(source: Source, theirs: bytes, armoured: bool) -> bytes:
    """The keys of `theirs`, and of the source's key file only the expected ones."""
    url, (address, fingerprint) = scrub(source.key_url), source.variables
    try:
        offered = http.download(source.key_url)
    except http.Unreachable as error:
        fix = f"Check the host's network and proxy, or set {address} to a mirror."
        raise HearthError(f"Cannot fetch the signing key from {url}: {error}. {fix}") from None
    found = keys.fingerprints(offered)
    expected = [name for name in found if name in source.fingerprints]
    if not expected:
        raise HearthError(
            f"{url} holds {', '.join(found) or 'no OpenPGP key'}, not the expected {' or '.join(source.fingerprints)}, "
            f"so the repository was not added. If your mirror signs with a key of its own, set {fingerprint} to that "
            "key's fingerprint."
        )
    return keys.select([theirs, offered], [*keys.fingerprints(theirs), *expected], armoured)
