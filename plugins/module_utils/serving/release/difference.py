"""What a release is, in words, and what differs between two. Pure, and free of secrets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...base.files import digest
from ...base.system.secrets import shown
from ...model.build import Build
from ...model.release import AdoptedServer, BuildSummary, Checkpoint, Named
from ...model.specs import EngineSpec
from ...provision.build.identity import changes_of, requirement_lines
from ...sglang.resolved.comparison import changed

Settings = Mapping[str, str]  # what -> its value; what is "--flag", "VARIABLE=", or a word and a colon
SHIELD = "shield:"
ENGINE = "engine:"
# These settings are hashes. They are compared and never shown, and the words say what a difference in one means.
BUILD = "build:"
_PARTS = {
    "build lock:": "another lock",
    "build patches:": "another text of a patch",
    "build packages:": "other packages",
    "build python:": "another Python",
    "build tree:": "edited sources",
    "build kernels:": "other kernels",
}
HASHES = (BUILD, *_PARTS)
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
    if release is None:
        return {"gpus:": "none"}
    found = {"gpus:": ", ".join(release.gpus) or "none"}
    if release.gpu_share:
        found["gpu share:"] = f"{release.gpu_share:g}"
    if release.kind != "chat":
        found["kind:"] = release.kind
    if isinstance(release, AdoptedServer):
        found["adopted:"] = release.unit or release.container or ""
        return found
    found[ENGINE] = build_in_words(release)
    found[BUILD] = release.engine["build"]
    for part, value in release.engine.get("parts", {}).items():
        found[f"build {part}:"] = value
    for role, checkpoint in release.checkpoints.items():
        found[f"{role}:"] = _named(checkpoint)
    if release.media_hosts:
        found["media hosts:"] = ", ".join(release.media_hosts)
    if release.shield:
        found[SHIELD] = f"version {release.shield} of the safety fixes"
    found["served name:"] = release.served_name
    for flag, value in sorted(release.args.items()):
        found[f"--{flag}"] = shown(flag, value)
    for flag, content in sorted(release.templates.items()):
        found[f"--{flag}"] = f"(file {content})"
    for name, value in sorted(release.env.items()):
        found[f"{name}="] = shown(name, value)
    return found


def _named(checkpoint: Checkpoint) -> str:
    folder = checkpoint["spec"].get("path")
    return f"{folder} ({checkpoint['identity']})" if folder else checkpoint["identity"]


def summarise_build(spec: EngineSpec, build: Build | None) -> BuildSummary:
    """What a release records of its build, beside its id. Most of it is known before the build exists."""
    patches = spec.get("patches", [])
    parts = {key: spec.get(key) for key in ("packages", "python", "tree", "kernels")}
    parts.update(lock=sorted(requirement_lines(spec.get("lock", ""))), patches=[*map(changes_of, patches)])
    return {
        "version": build["version"] if build else spec.get("version"),
        "commit": spec.get("ref"),
        "image": spec.get("image"),
        "path": spec.get("path"),
        "patches": [patch["name"] for patch in patches],
        "parts": {name: digest(value) for name, value in parts.items()},
    }


def build_in_words(release: Named) -> str:
    """Which SGLang it is, for a person."""
    if isinstance(release, AdoptedServer):
        return f"the adopted {release.unit or release.container}"
    build = release.engine
    words = ["SGLang", build.get("version"), build.get("image")]
    commit = build.get("commit")
    if commit:
        words.append(f"at {commit[:12]}")
    if build.get("path"):
        words.append(f"from {build['path']}")
    if build.get("patches"):
        words.append(f"with {', '.join(build['patches'])}")
    return " ".join(filter(None, words))


def readable(settings: Settings, other: Settings) -> dict[str, str]:
    """The settings without the hashes. Where `other` has another build that reads the same, they say how it differs."""
    found = {what: value for what, value in settings.items() if what not in HASHES}
    if settings.get(BUILD) != other.get(BUILD) and ENGINE in found and found[ENGINE] == other.get(ENGINE):
        known = [what for what in _PARTS if what in settings and what in other]
        causes = [_PARTS[what] for what in known if settings[what] != other[what]]
        found[ENGINE] += f" ({', '.join(causes) or 'another lock, text of a patch or set of packages'})"
    return found


def differences(
    before: Settings,
    after: Settings,
    resolved_before: Mapping[str, Any] | None = None,
    resolved_after: Mapping[str, Any] | None = None,
) -> list[Difference]:
    """What was asked differently, and then what the engine resolved differently without a flag of that name."""
    if BUILD in before and before[BUILD] == after.get(BUILD):  # whatever its patches are called now
        before, after = {**before, ENGINE: ""}, {**after, ENGINE: ""}
    before, after = readable(before, {}), readable(after, before)
    names = [what for what in {**before, **after} if before.get(what) != after.get(what)]
    found = [Difference(what, before.get(what), after.get(what)) for what in names]
    flags = {what[2:].replace("-", "_") for what in names if what.startswith("--")}
    resolved = changed(resolved_before or {}, resolved_after or {}, flags)
    return found + [Difference(f"resolved {name}", old, new) for name, old, new in resolved]
