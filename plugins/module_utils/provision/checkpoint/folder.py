"""A folder that the user brought. We look at it and never write to it."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ...base.errors import HearthError
from ...base.files import digest
from ...base.system import accounts
from ...sglang.model_files import ADAPTER_CONFIG, CONFIGS, parse_object, select

_LFS_POINTER = b"version https://git-lfs"


def scan(folder: Path) -> dict[str, os.stat_result]:
    """Its files, through links: a snapshot in the hub client's cache is nothing else. Tools' own files are left out."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.is_file():
                found[path.relative_to(folder).as_posix()] = path.stat()
    return found


def identity(files: dict[str, os.stat_result]) -> str:
    # Whole seconds, which a copy or another file system keeps.
    return "folder@" + digest({path: [found.st_size, int(found.st_mtime)] for path, found in files.items()}, 40)


def check(folder: Path, files: dict[str, os.stat_result], adapter: bool = False) -> dict[str, int]:
    """Return the sizes of the files that the engine uses, or raise what is wrong. Opens no real weights."""
    if not folder.is_absolute():
        raise HearthError(f"The model folder {folder} is a relative path. Give its full path on the host.")
    if folder.is_file():
        raise HearthError(f"{folder} is a file. Name the folder that holds the model's config.json and its weights.")
    if not folder.is_dir():
        raise HearthError(f"The model folder {folder} does not exist on this host. Copy or mount it there.")
    names = (ADAPTER_CONFIG,) if adapter else CONFIGS
    config = next((name for name in names if name in files), None)
    if config is None:
        deeper = sorted(path for path in files if path.endswith(f"/{names[0]}"))
        fix = f"Name the folder that holds the {'adapter' if adapter else 'model'}."
        fix = f"Did you mean {(folder / deeper[0]).parent}?" if deeper else fix
        raise HearthError(f"{folder} has no {names[0]}. {fix}")
    parse_object((folder / config).read_bytes(), str(folder / config))
    sizes = {path: found.st_size for path, found in files.items()}
    kept = select(sizes, lambda path: (folder / path).read_bytes(), str(folder))
    for path in kept:
        if sizes[path] == 0 and path.endswith((".safetensors", ".bin", ".pt")):
            raise HearthError(f"{folder / path} is empty. Copy it again.")
        if 120 <= sizes[path] <= 200 and (folder / path).read_bytes().startswith(_LFS_POINTER):
            raise HearthError(f"{folder / path} is a Git LFS pointer, not the file. Run `git lfs pull` in {folder}.")
    return {path: sizes[path] for path in kept}


def check_lengths(folder: Path, sizes: dict[str, int]) -> None:
    """A safetensors header says how long its file must be, which shows up an interrupted copy."""
    for path, size in sizes.items():
        if path.endswith(".safetensors") and size < (promised := _promised_size(folder / path)):
            raise HearthError(f"{folder / path} is truncated: it has {size} of {promised} bytes. Copy it again.")


def _promised_size(path: Path) -> int:
    with open(path, "rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = stream.read(length) if length <= 100_000_000 else b""
    if not header.startswith(b"{"):
        return 0
    try:
        ends = [tensor["data_offsets"][1] for name, tensor in json.loads(header).items() if name != "__metadata__"]
        return 8 + length + max(ends, default=0)
    except (ValueError, LookupError, TypeError):
        return 8 + length


def unreadable(folder: Path, user: str) -> str | None:
    """Say which permission bits keep an account out. One that is not made yet has only its group. Ignores ACLs."""
    account = accounts.find(user)
    uid, groups = (account.pw_uid, accounts.groups_of(account)) if account else (-1, accounts.group_ids(user))
    files = [folder / path for path in scan(folder)]
    parents = {parent for path in files for parent in (*path.parents, *path.resolve().parents)}
    needs = {**dict.fromkeys(sorted(parents), 0o1), folder: 0o5, **dict.fromkeys(files, 0o4)}
    for path, bits in needs.items():
        found = path.stat()
        shift = 6 if found.st_uid == uid else 3 if found.st_gid in groups else 0
        if (found.st_mode >> shift) & bits != bits:
            return (
                f"The account {user} cannot read the model: {path} has mode {found.st_mode & 0o777:o}. "
                "Open it to that account, or move the model."
            )
    return None
