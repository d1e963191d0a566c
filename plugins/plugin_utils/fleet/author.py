"""Who is making a change, and from which commit of the inventory."""

from __future__ import annotations

import getpass
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...module_utils.base.commands import run
from ...module_utils.base.errors import HearthError
from ...module_utils.model.past import Author

_STARTED_BY = ("GITHUB_ACTOR", "GITLAB_USER_LOGIN", "SUDO_USER")  # where the account says nothing of the person


def author(task_vars: Mapping[str, Any], reason: str) -> Author:
    commit = _commit(task_vars.get("inventory_dir") or ".")
    return Author(who=f"{_user(task_vars)}@{socket.gethostname()}", commit=commit, reason=" ".join(reason.split()))


def _user(task_vars: Mapping[str, Any]) -> str:
    for name in (task_vars.get("awx_user_name"), *map(os.environ.get, _STARTED_BY)):
        if name:
            return str(name)
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's account may have no name
        return str(os.getuid())


def _commit(folder: str) -> str:
    """The commit, with -dirty if a tracked file is edited. Empty outside a repository, or without git."""
    with suppress(HearthError):
        describe = ["git", "-C", folder, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        return run(describe, timeout=10).stdout.strip()
    return ""
