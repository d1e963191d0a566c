"""The host's accounts and groups."""

from __future__ import annotations

import grp
import os
import pwd
from typing import Any

from ..commands import run
from ..errors import HearthError

FIRST_LOGIN_UID = 1000


def find(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def existing_groups(*names: str) -> list[str]:
    return [group.gr_name for group in grp.getgrall() if group.gr_name in names]


def group_ids(*names: str) -> list[int]:
    return [group.gr_gid for group in grp.getgrall() if group.gr_name in names]


def groups_of(account: pwd.struct_passwd) -> list[int]:
    return os.getgrouplist(account.pw_name, account.pw_gid)


def ensure_group(name: str) -> int:
    """Returns the id of a group, which is made as a system group if there is none."""
    if not group_ids(name):
        run(["groupadd", "--system", "--force", name])
    return grp.getgrnam(name).gr_gid


def create(name: str, home: str = "/nonexistent") -> None:
    """Make a system account with no login, in the group of its name."""
    group = ["--gid", name] if existing_groups(name) else ["--user-group"]
    run(["useradd", "--system", *group, "--no-create-home", "--home-dir", home, "--shell", "/usr/sbin/nologin", name])


def as_user(name: str | None) -> dict[str, Any]:
    """Keywords for `commands.run`, since root can open devices and folders that the serving account cannot."""
    if name is None:
        return {}
    account = find(name)
    if account is None:
        raise HearthError(f"There is no account {name}. Create it as a system account with no login.")
    if account.pw_uid == os.geteuid():
        return {}
    if os.geteuid():
        raise HearthError(f"Only root can run a check as {name}. Set `become: true`.")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups_of(account)}
