"""How a new build takes over an earlier one's kernels, as a program for its interpreter. It imports nothing of ours.

It needs no GPU, and never decides that a kernel is still good. Triton, DeepGEMM and SGLang name a kernel after its
sources, flags and compiler, so a copy that no longer fits is never found. FlashInfer leaves that to ninja, which goes
by paths. So its modules are compiled again from the new build's sources, and the engine's own ninja judges them.
Another version of FlashInfer compiles otherwise. It is asked for its sampler, which takes longest and fits any model.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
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
_UNFINISHED = shutil.ignore_patterns("tmp", "tmp.pid_*", ".staging-*", "locks")  # the earlier build may be compiling
_SAMPLER = """
from flashinfer.jit.sampling import gen_sampling_module
module = gen_sampling_module()
module.is_aot or module.build(need_lock=True)
"""


class Order(TypedDict):
    prefix: str  # of the line with the answer
    folders: dict[str, str]  # those variables, as the earlier build had them
    changed: list[str]  # those whose library has another version now
    builds: tuple[str, str]  # the earlier build's id and this one's, which are all that their paths differ in
    jobs: int  # how many compilers may run at once


def inherit(order: Order) -> list[str]:
    """Returns the modules of FlashInfer that did not compile."""
    for variable, folder in order["folders"].items():
        if variable != FLASHINFER and variable not in order["changed"]:
            _copy(Path(folder), Path(os.environ[variable]), order)
    return _compile_flashinfer(order) if FLASHINFER in order["folders"] else []


def _compile_flashinfer(order: Order) -> list[str]:
    earlier, own = Path(order["folders"][FLASHINFER]), Path(os.environ[FLASHINFER])
    workspaces = list(earlier.glob(".cache/flashinfer/*/*/"))  # one for each version and kind of card
    if FLASHINFER in order["changed"]:
        sampling = [each.name for each in workspaces if each.joinpath("cached_ops/sampling/sampling.so").exists()]
        return ["sampling" for cards in sampling if not _compile_sampler(cards, order["jobs"])]
    modules = []
    for workspace in workspaces:
        modules += _lay_out(workspace, own / workspace.relative_to(earlier), order)
    side_by_side = max(1, min(order["jobs"], len(modules)))
    with ThreadPoolExecutor(side_by_side) as pool:
        built = list(pool.map(lambda module: _compile(module, order["jobs"] // side_by_side), modules))
    return [module.name for module, is_built in zip(modules, built) if not is_built]


def _compile_sampler(cards: str, jobs: int) -> bool:
    """`cards` is a workspace's name, such as 90a. FlashInfer is told them, so that it need not touch one."""
    kinds = re.sub(r"(\d+)(\d)", r"\1.\2", cards).replace("_", " ")
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "FLASHINFER_CUDA_ARCH_LIST": kinds, "MAX_JOBS": str(jobs)}
    return subprocess.run([sys.executable, "-c", _SAMPLER], env=env, check=False).returncode == 0


def _lay_out(earlier: Path, own: Path, order: Order) -> list[Path]:
    """Copy how each finished module was compiled, and nothing that was compiled. Returns the modules' new folders."""
    _copy(earlier / "generated", own / "generated", order)
    modules = []
    for recipe in sorted(earlier.glob("cached_ops/*/build.ninja")):
        name = recipe.parent.name
        if recipe.with_name(f"{name}.so").exists():
            module = own / "cached_ops" / name
            module.mkdir(parents=True, exist_ok=True)
            if not (module / recipe.name).exists():
                (module / recipe.name).write_text(recipe.read_text().replace(*order["builds"]))
            modules.append(module)
    return modules


def _compile(module: Path, jobs: int) -> bool:
    """Under FlashInfer's own lock, since another service may run on this build already."""
    locks = module.parent / "tmp"
    locks.mkdir(exist_ok=True)
    with open(locks / f"{module.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.run(["ninja", "--quiet", "-C", module, f"-j{jobs}"], check=False).returncode == 0


def _copy(earlier: Path, own: Path, order: Order) -> None:
    """Add what `own` lacks. The libraries trust what they find, so each entry appears whole, also after a power cut."""
    if not earlier.is_dir():
        return
    own.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=own) as staging:
        copied = Path(shutil.copytree(earlier, Path(staging, "copy"), symlinks=True, ignore=_UNFINISHED))
        for group in copied.glob("*/__grp__*.json"):  # Triton lists a kernel's files by their whole paths
            group.write_text(group.read_text().replace(*order["builds"]))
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
    sys.stdout.write(f"\n{given['prefix']}{json.dumps(inherit(given))}\n")
