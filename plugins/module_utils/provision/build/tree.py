"""A working tree of SGLang on the host: naming its content, and taking a snapshot. It is never written to."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import digest, make_folder
from ...model.specs import EngineSpec

KERNEL_PROJECTS = ("python/sglang/kernels/aot", "sgl-kernel")
# What running and building in a tree leave there, whatever its .gitignore says.
_LEFTOVERS = ("__pycache__", ".pyc", ".egg-info", ".swp", ".swo", "~", ".orig", ".rej")
_BUILD_OUTPUT = ("build", "dist")  # beside a pyproject.toml
_LARGEST_EXTRA = 2**20  # of a file that is not built from


def name(spec: EngineSpec) -> str | None:
    """A hash of the files that are built from. None if only git could list them, and there is no git."""
    root = Path(spec["path"])
    try:
        files = _files(root)
        return None if files is None else _hash(root, _inputs(spec, root, files))
    except OSError as error:
        raise HearthError(f"Cannot read {error.filename}: {error.strerror}. Check it, and run again.") from error


def snapshot(spec: EngineSpec, to: Path) -> str:
    """Copy the tree that `spec` is pinned to, and return its version."""
    root = Path(spec["path"])
    files = _files(root) or []
    inputs = _inputs(spec, root, files)
    extras = [file for file in set(files) - set(inputs) if (root / file).stat().st_size <= _LARGEST_EXTRA]
    for file in (*inputs, *extras):
        make_folder((to / file).parent)
        shutil.copyfile(root / file, to / file)
        (to / file).chmod(0o755 if _is_program(root / file) else 0o644)
    if _hash(to, inputs) != spec["tree"]:
        raise HearthError(f"{root} was edited after this run had read it. Run again to build what it holds now.")
    for words in (["init", "--quiet"], ["add", "--force", "."]):  # setuptools-scm packs the data files that git knows
        run(["git", "-C", to, *words], timeout=600)
    return f"0.0.0.dev0+tree.{spec['tree'][:12]}"


def python_project(root: Path) -> Path | None:
    projects = (root / "python", root)
    return next((it for it in projects if (it / "pyproject.toml").is_file() and (it / "sglang").is_dir()), None)


def _files(root: Path) -> list[str] | None:
    """Those that git tracks or would add; in a tree that git does not manage, all but the hidden ones."""
    if not root.is_dir():
        raise HearthError(f"The engine's path, {root}, is not a folder on this host. Clone or copy SGLang there.")
    project = python_project(root)
    if project is None:
        raise HearthError(f"{root} has no python/pyproject.toml beside python/sglang. Name the top of SGLang's tree.")
    if not ((root / ".git").exists() or (root == project and (root.parent / ".git").exists())):
        listed = list(_walk(root, root))
    elif shutil.which("git"):
        # Root reads a repository that the user named and may own. It runs no program that the repository names.
        git = ["git", "-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        top = next(folder for folder in (root, root.parent) if (folder / ".git").exists())
        found = run(git, 600, env={"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}, cwd=root).stdout
        listed = [each for entry in found.split("\0") if entry for each in _expand(root, entry, project)]
    else:
        return None
    kept = (file for file in listed if not any(part.endswith(_LEFTOVERS) for part in file.split("/")))
    return sorted({file for file in kept if (root / file).is_file()})


def _expand(root: Path, entry: str, project: Path) -> list[str]:
    """git lists a submodule, or a link to a folder, as one entry."""
    path = root / entry
    return list(_walk(root, path)) if path.is_dir() and path.is_relative_to(project) else [entry]


def _walk(root: Path, start: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(start):
        outputs = _BUILD_OUTPUT if "pyproject.toml" in files else ()
        folders[:] = [it for it in folders if it[0] != "." and it not in outputs]
        if "pyvenv.cfg" in files:
            folders.clear()
        else:
            yield from (os.path.relpath(os.path.join(parent, file), root) for file in files if file[0] != ".")


def _inputs(spec: EngineSpec, root: Path, files: Sequence[str]) -> list[str]:
    """An edit in the tree's tests or documents makes no new build."""
    if python_project(root) == root:
        return list(files)
    parts = ("python", *(KERNEL_PROJECTS if spec.get("kernels") == "compiled" else ()))
    return [file for file in files if file.startswith(tuple(f"{part}/" for part in parts))]


def _hash(root: Path, files: Sequence[str]) -> str:
    contents = {file: hashlib.sha256((root / file).read_bytes()).hexdigest() for file in files}
    return digest([contents, [file for file in files if _is_program(root / file)]], 40)


def _is_program(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)
