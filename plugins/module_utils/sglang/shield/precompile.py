"""How a build gets kernels before its engine needs them, as a program for its interpreter that imports nothing of ours.

It needs no GPU. Triton, DeepGEMM and SGLang name a kernel after its sources, flags and compiler, so a copy that no
longer fits is never found. FlashInfer leaves that to ninja, which goes by paths. So a module's objects are copied only
if all their sources are the same, or else compiled again, and the engine's own ninja judges the result.
"""

from __future__ import annotations

import fcntl
import filecmp
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

FLASHINFER = "FLASHINFER_WORKSPACE_BASE"
# The variable that places a library's kernels -> the package with whose version they all change.
LIBRARIES = {
    "TRITON_CACHE_DIR": "triton",
    "SGLANG_DG_CACHE_DIR": "sgl-deep-gemm",
    "SGLANG_JIT_CACHE_DIR": "torch",
    FLASHINFER: "flashinfer-python",
}
_WORKSPACES = ".cache/flashinfer/*/*/"  # one for each version and kind of card
_RECIPES = "cached_ops/*/build.ninja"
_UNFINISHED = shutil.ignore_patterns("tmp", "tmp.pid_*", ".staging-*", "locks")  # the earlier build may be compiling


class Estate(TypedDict):
    """What an earlier build leaves to this one."""

    folders: dict[str, str]  # those variables, as it had them, for the libraries whose version stays
    builds: tuple[str, str]  # its id and this one's, which are all that their paths differ in


class Order(TypedDict):
    prefix: str  # of the line with the answer
    modules: list[str]  # folders in which FlashInfer has written down how to compile one
    estate: Estate | None
    jobs: int  # how many compilers may run at once


def precompile(order: Order) -> list[str]:
    """Returns the modules of FlashInfer that did not compile."""
    modules = [*map(Path, order["modules"]), *(_inherit(order["estate"]) if order["estate"] else ())]
    shares = _shares(modules, order["jobs"])
    with ThreadPoolExecutor(order["jobs"]) as pool:
        built = list(pool.map(_compile, shares, shares.values()))
    return [module.name for module, is_built in zip(shares, built) if not is_built]


def engine_jobs() -> int:
    return max(1, int(os.environ.get("MAX_JOBS") or 1))


def begin_beside_the_start() -> None:
    """Run this program on the modules that were laid out and never compiled. The engine will wait for their locks.

    The compilers belong to the engine's unit, so their work counts as its progress. They are not its children, whose
    end it may take for a crash. If one fails, the engine tries again and says why.
    """
    recipes = Path(os.environ.get(FLASHINFER, os.devnull)).glob(f"{_WORKSPACES}{_RECIPES}")
    if lacking := [str(recipe.parent) for recipe in recipes if not _is_compiled(recipe.parent)]:
        order = json.dumps(Order(prefix="", modules=lacking, estate=None, jobs=engine_jobs())).encode()
        words = ["setsid", "--fork", sys.executable, "-I", __file__]
        with suppress(OSError):
            subprocess.run(words, input=order, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)


def _is_compiled(module: Path) -> bool:
    return (module / f"{module.name}.so").exists()


def _shares(modules: list[Path], jobs: int) -> dict[Path, int]:
    """How many compilers each gets, the largest first. A spare one goes where the most sources wait for each."""
    sources = {module: (module / "build.ninja").read_bytes().count(b"compile /") for module in modules}
    shares = dict.fromkeys(sorted(sources, key=sources.__getitem__, reverse=True), 1)
    while 0 < sum(shares.values()) < jobs:
        shares[max(shares, key=lambda module: sources[module] / shares[module])] += 1
    return shares


def _inherit(estate: Estate) -> list[Path]:
    """Returns FlashInfer's modules, which are yet to be compiled."""
    modules = []
    for variable, folder in estate["folders"].items():
        earlier, own = Path(folder), Path(os.environ[variable])
        if variable != FLASHINFER:
            _copy(earlier, own, estate["builds"])
            continue
        for workspace in earlier.glob(_WORKSPACES):
            modules += _lay_out(workspace, own / workspace.relative_to(earlier), estate["builds"])
    return modules


def _lay_out(earlier: Path, own: Path, builds: tuple[str, str]) -> list[Path]:
    """Copy how each finished module was compiled. Returns the modules' new folders."""
    _copy(earlier / "generated", own / "generated", builds)
    modules = []
    for recipe in sorted(earlier.glob(_RECIPES)):
        if _is_compiled(recipe.parent):
            module = own / recipe.parent.relative_to(earlier)
            module.mkdir(parents=True, exist_ok=True)
            with _locked(module):
                if not (module / recipe.name).exists():
                    (module / recipe.name).write_text(recipe.read_text().replace(*builds))
                if builds[1] in sys.prefix and not (module / ".ninja_log").exists():  # two images share their paths
                    _take_objects(recipe.parent, module, builds)
            modules.append(module)
    return modules


def _take_objects(earlier: Path, own: Path, builds: tuple[str, str]) -> None:
    """Have ninja note nvcc's earlier objects as its own, if nothing differs that went into them, or now would."""
    recipe = (earlier / "build.ninja").read_text()
    if (own / "build.ninja").read_text() != recipe.replace(*builds) or "no work to do" not in _ask_ninja(earlier):
        return
    needs = dict(re.findall(r"^(/\S+\.cuda\.o): #deps.*\n((?: .*\n)+)", _ask_ninja(earlier, "-t", "deps"), re.M))
    inputs = {*re.findall(rf"/\S*{builds[0]}\S*", " ".join([recipe, *needs.values()]))}
    if not needs or not all(_same(path, path.replace(*builds)) for path in inputs if earlier not in Path(path).parents):
        return
    objects = [name.replace(*builds) for name in needs]
    for copy, (name, files) in zip(objects, needs.items()):
        Path(f"{copy}.d").write_text(f"{copy}: {' '.join(files.replace(*builds).split())}\n")
        shutil.copyfile(name, copy)
    subprocess.run(["sync", *objects], check=True)
    idle = {**os.environ, "NVCC_PREPEND_FLAGS": "--dryrun"}
    subprocess.run(["ninja", "-C", own, "-j1", *objects], env=idle, capture_output=True, check=False)


def _ask_ninja(module: Path, *words: str) -> str:
    return subprocess.run(["ninja", "-n", "-C", module, *words], capture_output=True, text=True, check=False).stdout


def _same(one: str, other: str) -> bool:
    """Whole folders count, since a new header there can hide another."""
    if os.path.isfile(one) and os.path.isfile(other):
        return filecmp.cmp(one, other, shallow=False)
    return not subprocess.run(
        ["diff", "-rqN", "-x", "__pycache__", one, other], capture_output=True, check=False
    ).returncode


@contextmanager
def _locked(module: Path) -> Iterator[None]:
    """By FlashInfer's own lock, since an engine may run on this build already."""
    locks = module.parent / "tmp"
    locks.mkdir(exist_ok=True)
    with open(locks / f"{module.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _compile(module: Path, jobs: int) -> bool:
    with _locked(module):
        return subprocess.run(["ninja", "--quiet", "-C", module, f"-j{jobs}"], check=False).returncode == 0


def _copy(earlier: Path, own: Path, builds: tuple[str, str]) -> None:
    """Add what `own` lacks. The libraries trust what they find, so each entry appears whole, also after a power cut."""
    if not earlier.is_dir():
        return
    own.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=own) as staging:
        copied = Path(shutil.copytree(earlier, Path(staging, "copy"), symlinks=True, ignore=_UNFINISHED))
        for group in copied.glob("*/__grp__*.json"):  # Triton lists a kernel's files by their whole paths
            group.write_text(group.read_text().replace(*builds))
        subprocess.run(["sync", "--file-system", staging], check=True)
        _move_missing(copied, own)


def _move_missing(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()):
        place = target / entry.name
        if not os.path.lexists(place):
            entry.rename(place)
        elif entry.is_dir() and not entry.is_symlink():
            _move_missing(entry, place)


if __name__ == "__main__":
    os.nice(19)
    given: Order = json.load(sys.stdin)
    sys.stdout.write(f"\n{given['prefix']}{json.dumps(precompile(given))}\n")
