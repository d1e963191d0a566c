"""What a release is, in words, and what differs between two. Pure, and free of secrets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...base.system.secrets import shown
from ...model.release import AdoptedServer, Checkpoint, Identity, Named
from ...sglang.resolved.comparison import changed

Settings = Mapping[str, str]  # what -> its value; what is "--flag", "VARIABLE=", or a word and a colon
SHIELD = "shield:"
UNSEEN = "another CUDA toolkit, set of nodes or hidden value"  # what else names a release


class Difference(NamedTuple):
    what: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before is None:
            return f"adds {line(self.what, self.after or '')}"
        if self.after is None:
            return f"drops {line(self.what, self.before)}"
        return f"{line(self.what, self.before)} -> {self.after}"


def line(what: str, value: str) -> str:
    if what.startswith("--") and value == "true":
        return what
    return what + value if what.endswith("=") else f"{what} {value}"


def settings(release: Named | None) -> dict[str, str]:
    """Whatever can differ between two releases, as far as it may be shown."""
    found = {"gpus:": ", ".join(release.gpus if release else []) or "none"}
    if release and release.gpu_share:
        found["gpu share:"] = f"{release.gpu_share:g}"
    if release and release.kind != "chat":
        found["kind:"] = release.kind
    if isinstance(release, AdoptedServer):
        found["adopted:"] = release.unit or release.container or ""
    if isinstance(release, Identity):
        found["build:"] = release.engine["build"]
        found.update({f"{role}:": _named(each) for role, each in release.checkpoints.items()})
        found.update({f"--{flag}": "false" for flag in release.switched_off})
        if release.media_hosts:
            found["media hosts:"] = ", ".join(release.media_hosts)
        if release.shield:
            found[SHIELD] = f"version {release.shield} of the safety fixes"
        found["served name:"] = release.served_name
        found.update({f"--{flag}": shown(flag, value) for flag, value in sorted(release.args.items())})
        found.update({f"--{flag}": f"(file {content})" for flag, content in sorted(release.templates.items())})
        found.update({f"{key}=": shown(key, value) for key, value in sorted(release.env.items())})
    return found


def _named(checkpoint: Checkpoint) -> str:
    folder = checkpoint["spec"].get("path")
    return f"{folder} ({checkpoint['identity']})" if folder else checkpoint["identity"]


def engine_of(release: Named) -> str:
    """What a build's hash stands for. Empty until it is built."""
    if isinstance(release, AdoptedServer):
        return f"the adopted {release.unit or release.container}"
    engine = release.engine
    parts = [engine.get("version") and f"SGLang {engine['version']}", engine.get("image")]
    parts += [engine.get("commit") and f"at {engine['commit'][:12]}"]
    parts += [engine.get("patches") and f"with {', '.join(engine['patches'])}"]
    return " ".join(filter(None, parts))


def differences(
    before: Settings,
    after: Settings,
    resolved_before: Mapping[str, Any] | None = None,
    resolved_after: Mapping[str, Any] | None = None,
) -> list[Difference]:
    """What was asked differently, and then what the engine resolved differently without a flag of that name."""
    names = [what for what in {**before, **after} if before.get(what) != after.get(what)]
    found = [Difference(what, before.get(what), after.get(what)) for what in names]
    flags = {what[2:].replace("-", "_") for what in names if what.startswith("--")}
    resolved = changed(resolved_before or {}, resolved_after or {}, flags)
    return found + [Difference(f"resolved {name}", old, new) for name, old, new in resolved]
