"""The files with which a release protects its host from callers, and its secrets from the journal.

They are copies of the package `shield`, so they need no patch, and fit wheels, git builds and images alike.
"""

from __future__ import annotations

import json
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...base.layout import Layout, agent_command
from ...base.system.secrets import pattern
from ...model.build import Build
from ...model.release import Identity
from ...sglang.flags import to_argv
from ...sglang.startup import media_limits

_MODULES = ("entry", "fetch", "kernels", "log", "media", "precompile", "ranks")
_SERVE = """\
# Written by hearth.sglang.
import pathlib
import sys

here = pathlib.Path(__file__).parent
sys.path.append(str(here))
from hearth_shield import entry

policy = entry.install(here / "policy.json")
if __name__ == "__main__":
    entry.serve(policy)
"""


def files(folder: Path, release: Identity, key: str, secret_args: dict[str, Any]) -> dict[str, str]:
    """The text of each of the shield's files, by path."""
    from ...sglang.shield import entry  # with asyncio, which a survey does not need

    only, most_bytes = media_limits(release.args)
    policy = entry.Policy(
        media={"private": release.media_hosts, "only": only, "most_bytes": most_bytes},
        model=release.checkpoints["model"]["path"],
        across_hosts=bool(release.cluster),
        secret_words=to_argv(secret_args),
    )
    texts = {"serve.py": _SERVE, "policy.json": json.dumps(policy), "hearth_shield/__init__.py": ""}
    texts["hidden.re"] = pattern([key, *release.secrets["texts"]])
    for name in _MODULES:
        texts[f"hearth_shield/{name}.py"] = (pkgutil.get_data(entry.__name__, f"{name}.py") or b"").decode()
    return {str(folder / name): text for name, text in texts.items()}


def inside(folder: Path, build: Build) -> list[str]:
    """The build's command, run through serve.py."""
    python, command = build["python"], build["command"]
    return [python, str(folder / "serve.py"), *(command[1:] if command[0] == python else command)]


def around(folder: Path, argv: Sequence[str]) -> list[str]:
    """A unit's command, with what it prints filtered."""
    return [agent_command(Layout())[0], "-I", str(folder / "hearth_shield/log.py"), str(folder / "hidden.re"), *argv]
