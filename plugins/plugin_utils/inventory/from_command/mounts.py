"""A container's mounts. An engine gets its checkpoints, its `files` and its caches, and no mount is carried over."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ....module_utils.sglang.reserved import ADAPTER_PATHS, DRAFT, MODEL
from .. import values
from ..pasted.launch import Launch, Mount
from ..problems import Problems

_CODE = re.compile(r"^/sgl-workspace|-packages(/|$)|\.(py|so)$")


def judge(launch: Launch, flags: Mapping[str, Any], problems: Problems) -> None:
    """An error where the command depends on a mount, and a note where it does not."""
    uses = [(flag, str(item)) for flag, value in flags.items() for item in values.items(value)]
    uses += [(name, word.text) for name, word in launch.env.items()]
    model = str(flags.get(MODEL)).rstrip("/") + "/"
    if any(mount.source == mount.target and model.startswith(f"{mount.target}/") for mount in launch.mounts):
        # The model's folder is there under the same name, with whatever is in it.
        uses = [(user, text) for user, text in uses if not f"{text}/".startswith(model)]
    for mount in launch.mounts:
        name = f"The mount {mount.source}:{mount.target}"
        inside = re.compile(rf"(?:^|[=:\"]){re.escape(mount.target)}(/[^:\"]*)?(?:$|[:\"])")
        fixes = [_fix(user, found[1] or "", mount) for user, text in uses if (found := inside.search(text))]
        if _CODE.search(mount.target) and not fixes:
            fixes = ["It replaces the engine's own files. Give the change as a patch under engine.patches"]
        for fix in filter(None, fixes):
            problems.error("args", f"{name} is not carried over. {fix}, and remove the mount.")
        if "huggingface" in mount.source + mount.target:
            advice = "To take the model from that cache, list its folder under checkpoint_mirrors."
        else:
            advice = "The engine is given its model and its caches. Any other file goes under `files`."
        problems.note("args", f"{name} is dropped. {advice}")


def _fix(user: str, below: str, mount: Mount) -> str | None:
    if user in (MODEL, DRAFT):
        known = mount.source.startswith("/") and "$" not in mount.source
        where = f"its folder on the host, {mount.source}{below}" if known else "its absolute folder on the host"
        return None if mount.source == mount.target else f"Give --{user} {where}"
    if user == ADAPTER_PATHS:
        return f"Name each adapter's folder on the host under `adapters` in place of --{user}"
    if user.lower() != user:
        return f"{user} points into it. Remove that variable"
    return f"--{user} points into it. Remove the flag, or put the file on the controller as `files: {{{user}: PATH}}`"
