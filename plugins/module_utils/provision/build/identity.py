"""What an engine's spec means, and the name of its build. Pure."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ...base.errors import HearthError
from ...base.files import digest
from ...model.specs import EngineSpec, TextFile
from . import patching

COMMIT = re.compile(r"[0-9a-f]{40}")
IMAGE = re.compile(r"(?P<name>\w[\w.:/-]*?)(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?", re.ASCII)
KEYS = {
    "wheel": ("version", "python", "lock", "packages", "patches"),
    "git": ("git", "ref", "kernels", "python", "lock", "packages", "patches"),
    "path": ("path", "tree", "kernels", "python", "lock", "packages", "patches"),
    "image": ("image", "runtime", "patches"),
}
DEFAULTS = {"runtime": "podman", "kernels": "prebuilt"}
FORMS = {
    "version": (re.compile(r"\d[\w.+!]*", re.ASCII), "an exact version, such as 0.5.23"),
    "git": (re.compile(r"/.+|\w[\w+.@-]*:(?!:)\S+"), "a repository's URL, or its absolute path on the host"),
    "ref": (re.compile(r"\w[\w./+@-]*"), "a branch, a tag, a full commit or pull/N"),
    "path": (re.compile(r"/.+"), "an absolute path on the host"),
    "image": (IMAGE, "name:tag or name@sha256:DIGEST"),
    "runtime": (re.compile("podman|docker"), "podman or docker"),
    "kernels": (re.compile("prebuilt|compiled"), "prebuilt or compiled"),
    "python": (re.compile(r"3\.\d\d|/.+"), 'a minor version in quotes, such as "3.12", or an absolute path'),
}


def kind(spec: EngineSpec) -> str:
    """wheel, git, path or image. Raises if the spec makes no sense."""
    given: dict[str, Any] = {key: value for key, value in spec.items() if value and value != DEFAULTS.get(key)}
    kinds = [name for name, keys in KEYS.items() if keys[0] in given]
    if len(kinds) != 1:
        raise HearthError("An engine needs exactly one of version, git, path and image.")
    keys = KEYS[kinds[0]]
    for key, value in given.items():
        if key not in keys:
            raise HearthError(f"An engine with {keys[0]} has no use for {key}. It takes {', '.join(keys[1:])}.")
        if key in FORMS and not (isinstance(value, str) and FORMS[key][0].fullmatch(value)):
            raise HearthError(f"The engine's {key} must be {FORMS[key][1]}, not {value!r}.")
    for package in spec.get("packages") or []:
        if not re.fullmatch(r"[\w/].*", package):
            raise HearthError(f"{package!r} in the engine's packages is not a requirement. Write name==version.")
    return kinds[0]


def is_pinned(spec: EngineSpec) -> bool:
    """Whether the spec names something that cannot move."""
    if spec.get("path"):
        return bool(spec.get("tree"))
    if spec.get("git"):
        return bool(COMMIT.fullmatch(spec.get("ref") or ""))
    return "@sha256:" in spec["image"] if spec.get("image") else True


class Reference(NamedTuple):
    name: str  # with its registry spelt out, because Podman guesses none
    tag: str
    digest: str | None

    def __str__(self) -> str:
        return f"{self.name}@{self.digest}" if self.digest else f"{self.name}:{self.tag}"


def split_image(image: str) -> Reference:
    match = IMAGE.fullmatch(image)
    if not match:
        raise HearthError(f"The engine's image must be {FORMS['image'][1]}, not {image!r}.")
    name, first = match["name"], match["name"].split("/")[0]
    if "/" not in name:
        name = f"docker.io/library/{name}"
    elif first != "localhost" and not re.search("[.:]", first):
        name = f"docker.io/{name}"
    return Reference(name, match["tag"] or "latest", match["digest"])


def requirement_lines(text: str) -> list[str]:
    """One requirement a line, without comments."""
    lines = re.sub(r"(^|\s)#.*", "", text.lstrip("\ufeff").replace("\r", "")).replace("\\\n", " ").splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


def build_id(pinned: EngineSpec) -> str:
    """The name of a new build. lookup.py finds one that is already there, whatever its name."""
    return digest(content(pinned))


def content(pinned: EngineSpec) -> dict[str, Any]:
    """What is installed. Comments, the names of patches and defaults that are spelt out do not count."""
    source = kind(pinned)
    if not is_pinned(pinned):
        raise HearthError("The engine's branch or tag is not resolved yet, so its build has no name. Pin it first.")
    inputs: dict[str, Any] = {key: value for key, value in pinned.items() if value != DEFAULTS.get(key)}
    inputs.pop("path", None)  # the same content is the same build, wherever it was
    if source == "image":
        inputs["image"] = str(split_image(pinned["image"]))
    inputs["lock"] = sorted(requirement_lines(pinned.get("lock") or ""))
    inputs["packages"] = sorted(pinned.get("packages") or [])
    inputs["patches"] = [change for patch in pinned.get("patches") or [] for change in changes_of(patch)]
    return {key: value for key, value in inputs.items() if value}


def changes_of(patch: TextFile) -> list[Any]:
    """What a patch does, without its prose."""
    return [
        [change.path, change.deletes, [[hunk.old_start, hunk.old, hunk.new] for hunk in change.hunks]]
        for change in patching.parse(patch)
    ]
