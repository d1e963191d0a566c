"""apt and dpkg."""

from __future__ import annotations

import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from ...commands import run
from .. import edits
from .manager import Installed, Manager, Simulation, Source, Transaction, require

ETC = Path("/etc/apt")
LOCK_WAIT = 1800  # a first boot's unattended upgrade, or the driver's installation, holds the lock for long
_INSTALL = (
    "install", "--yes", "--no-install-recommends", "--allow-downgrades", "-o", "APT::Get::AutomaticRemove=false",
    "-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold",
)  # fmt: skip


class Apt(Manager):
    kind = "apt"

    def key_path(self, source: Source) -> Path:
        theirs = find_source(source.url)
        if theirs:
            return theirs[1] or ETC / f"trusted.gpg.d/{source.name}.gpg"
        return source.keyring or ETC / f"keyrings/{source.name}.gpg"

    def source_files(self, source: Source) -> edits.Files:
        if find_source(source.url):
            return {_list(source): None}
        entry = f"# {source.header}\ndeb [signed-by={self.key_path(source)}] {source.url}/ {source.suite}\n"
        return {**source.preferences, _list(source): entry.encode()}

    def _fetch_index(self, source: Source) -> subprocess.CompletedProcess[str]:
        theirs = find_source(source.url)
        alone = (
            "-o",
            f"Dir::Etc::SourceList={theirs[0] if theirs else _list(source)}",
            "-o",
            "Dir::Etc::SourceParts=-",
        )
        return self._apt_get("update", "--error-on=any", "--no-list-cleanup", *alone)

    def prepare(self) -> None:
        self._apt_get("update")  # someone else's broken source must not stop us; what is missing is named later
        # This fails where a package needs one that was not unpacked yet, which the transaction then mends.
        self._run("dpkg", "--force-confdef", "--force-confold", "--configure", "--pending")

    def _apt_get(self, *words: str) -> subprocess.CompletedProcess[str]:
        """Runs until the lock is ours. apt's own wait covers one of its three locks."""
        deadline = time.monotonic() + LOCK_WAIT
        while True:
            result = self._run("apt-get", "--quiet", *self.options, *words)
            if "Could not get lock" not in result.stderr or time.monotonic() > deadline:
                return result
            time.sleep(2)

    @cached_property
    def _architecture(self) -> str:
        return run(["dpkg", "--print-architecture"]).stdout.strip()

    def installed(self) -> Installed:
        columns = "${db:Status-Abbrev}|${Package}|${Architecture}|${Version}\n"
        return parse_installed(run(["dpkg-query", "--show", "--showformat", columns]).stdout, self._architecture)

    def offered(self, source: Source) -> dict[str, list[str]]:
        targets = run(["apt-get", "indextargets", "--format", "$(REPO_URI) $(FILENAME)", "Identifier: Packages"])
        rows = [line.split(" ", 1) for line in targets.stdout.splitlines()]
        files = [file for url, file in rows if _same_address(url, source.url)]
        index = run(["/usr/lib/apt/apt-helper", "cat-file", *files]).stdout if files else ""
        return parse_index(index, self._architecture)

    def lacking(self, names: Sequence[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            apart = Apt(self.timeout, self.env, ("-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"))
            apart._apt_get("update", "-o", "Acquire::Languages=none")
            return Manager.lacking(apart, names)

    def obtainable(self, name: str, version: str | None = None) -> bool:
        rows = [line.split("|") for line in self._run("apt-cache", *self.options, "madison", name).stdout.splitlines()]
        return any(row[0].strip() == name and version in (None, row[1].strip()) for row in rows if len(row) == 3)

    def simulate(self, transaction: Transaction) -> Simulation:
        return parse_simulation(require(self._apt_get(*_INSTALL, "--simulate", *_words(transaction))))

    def commit(self, transaction: Transaction) -> None:
        require(self._apt_get(*_INSTALL, *_words(transaction)))


def parse_simulation(text: str) -> Simulation:
    added = re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", text, re.MULTILINE)
    return Simulation(dict(added), re.findall(r"^(?:Remv|Purg) (\S+)", text, re.MULTILINE))


def _list(source: Source) -> Path:
    return ETC / f"sources.list.d/{source.name}.list"


def _words(transaction: Transaction) -> Sequence[str]:
    return [
        *(["--purge"] if transaction.purge else []),
        *(f"{name}={version}" if version else name for name, version in transaction.install.items()),
        *(f"{name}-" for name in transaction.remove),
    ]


def _qualified(name: str, architecture: str, native: str) -> str:
    return name if architecture in (native, "all") else f"{name}:{architecture}"


def parse_installed(listing: str, native: str) -> Installed:
    versions, unfinished, held = {}, set(), set()
    for line in listing.splitlines():
        status, package, architecture, version = line.split("|")
        if status[1] in "nc":  # absent, or only its configuration is left
            continue
        name = _qualified(package, architecture, native)
        versions[name] = version
        if status[1] != "i":
            unfinished.add(name)
        if status[0] == "h":
            held.add(name)
    return Installed(versions, frozenset(unfinished), frozenset(held))


def _stanzas(text: str) -> list[dict[str, str]]:
    return [
        {name.lower(): value.strip() for name, value in re.findall(r"^([\w-]+):(.*)$", stanza, re.MULTILINE)}
        for stanza in re.split(r"\n\s*\n", text)
    ]


def parse_index(index: str, native: str) -> dict[str, list[str]]:
    offered: dict[str, list[str]] = {}
    for stanza in _stanzas(index):
        if "package" in stanza:
            name = _qualified(stanza["package"], stanza["architecture"], native)
            offered.setdefault(name, []).append(stanza["version"])
    return offered


def _same_address(one: str, other: str) -> bool:
    def bare(url: str) -> str:
        return re.sub(r"^\w+:/+([^/@]*@)?", "", unquote(url)).rstrip("/")

    return bare(one) == bare(other)


def find_source(url: str, etc: Path = ETC) -> tuple[Path, Path | None] | None:
    """A file other than ours that already lists the address, and the keyring that it names."""
    for path in [etc / "sources.list", *sorted(etc.glob("sources.list.d/*.list"))]:
        for options, address in re.findall(r"^\s*deb\s+(\[[^]]*\])?\s*(\S+)", edits.text(path), re.MULTILINE):
            if not path.name.startswith("hearth-") and _same_address(address, url):
                keyring = re.search(r"signed-by=(/[^\s,\]]+)", options)
                return path, Path(keyring[1]) if keyring else None
    for path in sorted(etc.glob("sources.list.d/*.sources")):
        for stanza in _stanzas(edits.text(path)):
            if stanza.get("enabled") != "no" and any(_same_address(u, url) for u in stanza.get("uris", "").split()):
                keyring = re.match(r"/[^\s,]+", stanza.get("signed-by", ""))
                return path, Path(keyring[0]) if keyring else None
    return None
