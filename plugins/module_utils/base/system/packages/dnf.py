"""dnf and rpm."""

from __future__ import annotations

import platform
import re
import subprocess
from pathlib import Path

from ...commands import run
from ...versions import numbers
from .. import edits
from .manager import Installed, Manager, Simulation, Source, Transaction, require


class Dnf(Manager):
    kind = "dnf"

    def key_path(self, source: Source) -> Path:
        return Path(f"/etc/pki/rpm-gpg/RPM-GPG-KEY-{source.name}")

    def source_files(self, source: Source) -> edits.Files:
        entry = (
            f"# {source.header}\n[{source.name}]\nname={source.title}\nbaseurl={source.url}\nenabled=1\n"
            f"gpgcheck=1\ngpgkey=file://{self.key_path(source)}\n{source.options}"
        )
        return {Path(f"/etc/yum.repos.d/{source.name}.repo"): entry.encode()}

    def _fetch_index(self, source: Source) -> subprocess.CompletedProcess[str]:
        strict = f"--setopt={source.name}.skip_if_unavailable=0"
        return self._dnf(*_only(source), strict, "--assumeyes", "--refresh", "makecache")

    def prepare(self) -> None:
        """dnf refreshes stale indexes by itself, and rpm has no half-configured state."""

    def _dnf(self, *words: str) -> subprocess.CompletedProcess[str]:
        exact = ("--setopt=install_weak_deps=0", "--setopt=clean_requirements_on_remove=0")
        return self._run("dnf", "--color=never", *exact, *self.options, *words)

    def installed(self) -> Installed:
        columns = "%{name} %{arch} %{epochnum}:%{version}-%{release}\n"
        found = parse_listing(run(["rpm", "--query", "--all", "--queryformat", columns]).stdout)
        return Installed({name: max(versions, key=numbers) for name, versions in found.items()})  # the newest kernel

    def offered(self, source: Source) -> dict[str, list[str]]:
        return self._query(*_only(source))

    def obtainable(self, name: str, version: str | None = None) -> bool:
        return bool(self._query(_spec(name, version)))

    def _query(self, *words: str) -> dict[str, list[str]]:
        columns = "%{name} %{arch} %{epoch}:%{version}-%{release}"
        return parse_listing(require(self._dnf("--quiet", "repoquery", "--queryformat", columns, *words)))

    def simulate(self, transaction: Transaction) -> Simulation:
        result = self._dnf("--assumeno", *_words(transaction))
        solved = "Operation aborted" in result.stderr + result.stdout
        return parse_simulation(result.stdout if solved else require(result))

    def commit(self, transaction: Transaction) -> None:
        require(self._dnf("--assumeyes", *_words(transaction)))
        # dnf has no one command for both. With --allowerasing, what was in the way has already gone.
        left = sorted(set(transaction.remove) & set(self.installed().versions))
        if left:
            require(self._dnf("--assumeyes", "remove", *left))


def _only(source: Source) -> list[str]:
    return ["--disablerepo=*", f"--enablerepo={source.name}"]


def _spec(name: str, version: str | None) -> str:
    base, foreign, _rest = name.partition(".i686")
    return f"{base}-{version}{foreign}" if version else name


def _words(transaction: Transaction) -> list[str]:
    if not transaction.install:
        return ["remove", *transaction.remove]
    return ["install", *(_spec(name, version) for name, version in transaction.install.items())]


def parse_listing(listing: str) -> dict[str, list[str]]:
    packages: dict[str, list[str]] = {}
    for name, architecture, version in re.findall(r"^(\S+) (\S+) (\d+:\S+)$", listing, re.MULTILINE):
        if architecture in (platform.machine(), "noarch", "i686"):
            packages.setdefault(f"{name}.i686" if architecture == "i686" else name, []).append(version)
    return packages


def parse_simulation(table: str) -> Simulation:
    """A long name pushes the rest of its row onto the next line."""

    def rows(heading: str) -> dict[str, str]:
        text = "".join(re.findall(rf"^(?:{heading})[^\n]*:\n((?: [^\n]*\n)+)", table, re.MULTILINE))
        found = re.findall(r"^ (\S+)\s+(x86_64|aarch64|noarch|i686)\s+(\S+)", text, re.MULTILINE)
        return {f"{name}.i686" if architecture == "i686" else name: version for name, architecture, version in found}

    replaced = re.findall(r"^ +replacing +(\S+?)(?:\.(?:x86_64|aarch64|noarch))?\s", table, re.MULTILINE)
    return Simulation(rows("Installing|Upgrading|Downgrading"), [*rows("Removing"), *replaced])
