"""Builds that are a Python environment: from a wheel, a git commit or a working tree."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import digest, write_atomic
from ...base.layout import Layout
from ...base.progress import Progress
from ...model.build import Build
from ...model.specs import EngineSpec
from ...sglang.startup import SERVER_MODULE
from . import git, integrity, patching, resolve, source, store, system
from .contents import Contents, states
from .disk import remove_tree
from .identity import requirement_lines
from .probe import Probe
from .tree import snapshot
from .uv import complaint, run_uv

NOT_INSTALLED = "Check the disk's space, the engine's packages, and sglang_build_index_url or sglang_build_find_links."
OTHER_FILE = (
    "That file is not the one in the lock. Replace the mirror's copy, or, since shipped locks are for x86_64 with "
    "Python 3.11 or 3.12, set the engine's lock to false on any other host."
)
# The service cannot write bytecode. Compiling everything would cost minutes and more disk than a patch may, so we
# compile the server, and import it once, which compiles what it uses of torch and the rest.
BYTECODE = f"""
import compileall, sys
compileall.compile_dir(sys.argv[1], quiet=2)
broken = [path for path in sys.argv[2:] if not compileall.compile_file(path, quiet=1, force=True)]
if broken:
    sys.exit("A patch left invalid Python in " + ", ".join(broken))
try:
    import {SERVER_MODULE}
except Exception:
    pass  # only a saving: module names are SGLang's own business
"""


@dataclass
class Environment:
    """One build in the making."""

    spec: EngineSpec
    folder: Path
    layout: Layout
    settings: Mapping[str, Any]
    progress: Progress
    refresh: bool
    moves: bool  # whether the folder gets another name afterwards
    like: Build | None  # the build that this one replaces, and whose packages it must have
    resolution: tuple[dict[str, str], Any] = field(init=False)
    began: int = field(default_factory=time.time_ns)

    @property
    def python(self) -> Path:
        return self.folder / "env" / "bin" / "python"

    def build(self) -> store.Record:
        patches, probe = self.spec.get("patches") or [], Probe(str(self.python))
        is_wheel = bool(self.spec.get("version"))
        touched = [name for patch in patches for name in patching.installed_paths(patch)] if is_wheel else []
        if patches or not is_wheel:
            system.require_program("git", system.GIT, self.settings, self.progress)
        origin, contents = self._fill_soundly()
        facts = probe.describe()
        resolve.check_constraints(facts["packages"], self.settings)
        self._add_system_packages(facts)
        if is_wheel:
            origin["patches"] = patching.apply(patches, Path(facts["root"]), installed=True)
        self.progress("checking the build")
        site = self.folder / "env" / "lib" / f"python{facts['python'].rpartition('.')[0]}" / "site-packages"
        patched = [site / name for name in touched]
        sources = [str(path) for path in patched if path.suffix == ".py" and path.exists()]
        with ThreadPoolExecutor(1) as pool:
            recorded = pool.submit(integrity.record_new, contents)  # meanwhile, since the checks use one core
            probe.script("compile", BYTECODE, str(site / "sglang" / "srt"), *sources)
            record = probe.examine(facts)
            recorded.result()
        integrity.record_new(contents)  # an import may have written something
        if not self.like:
            store.remember(self.layout, *self.resolution)  # only now: packages that do not work must not stay pinned
        return {**record, **origin, "seal": store.seal(self.folder, patched)}

    def _fill_soundly(self) -> tuple[dict[str, Any], Contents]:
        """Install everything. If an edit came along from uv's cache, have uv forget that package, and begin again."""
        forgotten: list[str] = []
        while True:
            origin = self._fill()
            present = states(integrity.listing(self.folder))
            contents = Contents.of_installed(self.folder, present, self.began)
            edits = contents.edits(present)
            if not edits:
                return origin, contents
            if forgotten:
                raise HearthError(
                    f"{next(iter(edits))} is not what its wheel says, even after uv forgot {', '.join(forgotten)}. "
                    "Check the index's copy of that wheel, and this host's disk."
                )
            forgotten = sorted({contents.rows[name].package.rpartition("-")[0] for name in edits})
            self.progress(f"fetching {', '.join(forgotten)} again, since uv's cache has an edit")
            if not self.like:  # whose edits are kept anyway
                integrity.keep(self.layout, self.folder, edits.values())
            run_uv(self.layout, self.settings, ["cache", "clean", *forgotten])
            remove_tree(self.folder / "env")

    def _fill(self) -> dict[str, Any]:
        """Install the packages. The user's come last, since they may replace pinned ones."""
        origin: dict[str, Any] = {"built": [], "build_requires": []}
        if self.spec.get("version"):
            self._install(f"sglang=={self.spec['version']}")
        else:
            origin = self._from_source()
        if self.spec.get("packages"):
            self._pip(*self._extra_packages(self.spec["packages"]))
        (self.folder / "env" / ".lock").unlink(missing_ok=True)  # uv leaves it writable by everyone
        return origin

    def _from_source(self) -> dict[str, Any]:
        """Install from the patched source. Returns the part of the record that says what was made here, and how."""
        tree, wheels = self.folder / "source", self.folder / "wheels"
        self.progress("fetching the source")
        if self.spec.get("path"):
            version = snapshot(self.spec, tree)
        else:
            version = git.check_out(self.spec["git"], self.spec["ref"], tree, self.settings, self.progress)
        patched = patching.apply(self.spec.get("patches") or [], tree, installed=False)
        project = source.python_project(tree)
        self._install(project / "pyproject.toml")
        builder = source.Builder(self.python, wheels, self.layout, self.settings, self.progress)
        builder.sglang(project, version)
        if self.spec.get("kernels") == "compiled":
            builder.kernels(tree)
        made = sorted(wheels.glob("*.whl"))
        self._pip("--no-deps", "--no-cache", *made)
        built = [resolve.name_of(wheel.name.split("-")[0]) for wheel in made]
        origin = {"patches": patched, "built": built, "build_requires": source.build_requires(project)}
        remove_tree(tree)
        remove_tree(wheels)
        return origin

    def _install(self, wanted: str | Path) -> None:
        """Make the environment. Builds that differ only by patches get the same packages, from the cache."""
        python, lock = self.spec.get("python") or "", self.spec.get("lock") or ""
        asked = wanted.read_text(encoding="utf-8") if isinstance(wanted, Path) else wanted
        inputs = [asked, requirement_lines(lock), resolve.constraints(self.settings)]
        question = {"requirements": digest(inputs), "python": python}
        given = resolve.get_python(python, self.layout, self.settings, self.progress) if python else None
        answer = self._earlier_answer(question)
        if answer is None:
            self.progress("resolving packages")
            resolver = resolve.Resolver(self.layout, self.settings, lock)
            minor, pins = resolver.choose(wanted, resolve.minor_of(given) if given else None)
            answer = {"python": minor, "pins": pins}
        interpreter = given or resolve.get_python(answer["python"], self.layout, self.settings, self.progress)
        venv = ["venv", "--no-project", *(["--relocatable"] if self.moves else [])]
        run_uv(self.layout, self.settings, [*venv, "--python", interpreter, self.folder / "env"])
        pins = [pin for pin in answer["pins"] if isinstance(wanted, str) or resolve.name_of(pin) != "sglang"]
        write_atomic(self.folder / "requirements.txt", "".join(f"{pin}\n" for pin in pins))
        self.progress(f"installing {len(pins)} packages")
        self._pip("--no-deps", "--requirements", self.folder / "requirements.txt")
        self.resolution = (question, answer)

    def _earlier_answer(self, question: Mapping[str, str]) -> Any:
        """The Python and the packages that were chosen before, unless they are to be chosen anew."""
        if self.like:
            listed = Path(self.like["path"], "requirements.txt")
            if listed.is_file():
                pins = listed.read_text(encoding="utf-8").splitlines()
                return {"python": self.like["python_version"].rpartition(".")[0], "pins": pins}
        return None if self.refresh else store.recall(self.layout, question)

    def _add_system_packages(self, facts: Mapping[str, Any]) -> None:
        if "torch" in facts["packages"]:  # it compiles kernels as it serves
            needs = [
                (system.COMPILER, shutil.which("g++")),
                (system.NUMA, system.has_library("libnuma.so.1")),
                (system.python_headers(facts["python"].rpartition(".")[0]), facts["headers"]),
            ]
            system.install([package for package, present in needs if not present], self.settings, self.progress)

    def _extra_packages(self, packages: Sequence[str]) -> list[str | Path]:
        if "sglang" in map(resolve.name_of, packages):
            raise HearthError("The engine's packages name sglang itself. Choose it with version or git instead.")
        limits = [*resolve.constraints(self.settings), *(self.like["packages"] if self.like else [])]
        write_atomic(self.folder / "constraints.txt", "\n".join(limits))
        return ["--constraints", self.folder / "constraints.txt", *packages]

    def _pip(self, *words: str | Path) -> None:
        command = ["pip", "install", "--python", self.python, *words]
        if not run_uv(self.layout, self.settings, [*command, "--offline"], check=False).returncode:
            return
        result = run_uv(self.layout, self.settings, command, check=False)
        if result.returncode:
            advice = OTHER_FILE if "Hash mismatch" in result.stderr else NOT_INSTALLED
            raise HearthError(f"The engine's packages could not be installed:\n{complaint(result)}\n{advice}")
