"""Keeping private weights from the host's other accounts.

Only a checkpoint's folders are closed. Its files may be hard links to a user's own, whose mode is not ours to change.
"""

from __future__ import annotations

import os
import stat
from pathlib import Path

from ...base.errors import HearthError
from ...base.layout import SERVICE_USER
from ...base.system import accounts


def is_public(path: Path) -> bool:
    """Whether every account can read this file."""
    real = path.resolve()
    return bool(real.stat().st_mode & stat.S_IROTH) and all(each.stat().st_mode & stat.S_IXOTH for each in real.parents)


def shuts_out_others(folder: Path) -> bool:
    return folder.is_dir() and not folder.stat().st_mode & stat.S_IRWXO


def is_closed(folder: Path) -> bool:
    """Whether it is as `close` leaves it."""
    if os.geteuid():
        return shuts_out_others(folder)
    return shuts_out_others(folder) and folder.stat().st_gid in accounts.group_ids(SERVICE_USER)


def close(folder: Path) -> None:
    """Leave a folder to its owner and the engines' group. Without root, no group can be given it."""
    if os.geteuid():
        folder.chmod(0o700)
        return
    try:
        os.chown(folder, -1, accounts.ensure_group(SERVICE_USER))
    except OSError as error:
        raise HearthError(
            f"Cannot give the private weights in {folder} to the group {SERVICE_USER}: {error.strerror}. "
            "Keep the store on a file system where root can change owners, and use a shared one as a mirror."
        ) from error
    folder.chmod(0o750)
