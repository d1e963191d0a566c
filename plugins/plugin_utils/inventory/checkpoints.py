"""Which weights: a hub repository at a revision, or a folder on the host."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import CheckpointSpec
from . import names, values
from .layers import Layer
from .pasted.shell import substitution
from .problems import Problems

_REPO = r"(?P<repo>\w[\w.-]*/\w[\w.-]*?)"
_NAME = re.compile(rf"(?:hf://)?{_REPO}(?:@(?P<revision>\S+))?/?", re.ASCII)
_URL = re.compile(
    rf"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/(?:models/)?{_REPO}(?:\.git)?"
    r"(?:/(?:tree|commit)/(?P<revision>(?:refs/pr/)?[^/?#]+))?/?(?:[?#].*)?",
    re.ASCII | re.IGNORECASE,
)


def checkpoint(layers: Sequence[Layer]) -> CheckpointSpec | None:
    spec = None
    for layer in layers:
        spec = _lay_over(spec, layer.data, layer.problems, "")
    return _with_revision(spec)


def draft(layers: Sequence[Layer]) -> CheckpointSpec | None:
    spec = None
    for layer in layers:
        written = layer.data.get("draft", {})
        if written is None or written is False:
            spec = None
            continue
        data = written if isinstance(written, dict) else {"model": written}
        data = values.fields(data, ("model", "revision"), layer.problems, "draft")
        spec = _lay_over(spec, data, layer.problems, "draft.")
    return _with_revision(spec)


def adapters(layers: Sequence[Layer]) -> dict[str, CheckpointSpec]:
    """By name. Null takes out one adapter of the layers below, or all."""
    found: dict[str, CheckpointSpec] = {}
    for layer in layers:
        written = layer.data.get("adapters", {})
        if written is None:
            found = {}
        elif not isinstance(written, dict):
            layer.problems.error("adapters", "It must map names to adapters, as `adapters: {sql: org/name}`.")
        for key, given in written.items() if isinstance(written, dict) else ():
            with layer.problems.at(f"adapters.{key}"):
                name = names.served_name(key)
                below = found.pop(name, None)
                if given is None:
                    continue
                data = given if isinstance(given, dict) else {"model": given}
                data = values.fields(data, ("model", "revision"), layer.problems, f"adapters.{name}")
                spec = _lay_over(below, data, layer.problems, f"adapters.{name}.")
                if spec is None:
                    raise HearthError("It names no adapter. Give its `model`: org/name, or a folder on the host.")
                found[name] = spec
    return {name: {**(_with_revision(spec) or {}), "adapter": True} for name, spec in sorted(found.items())}


def revision(value: Any) -> str:
    """A branch, tag or commit, safe to hand to git and to put in a URL."""
    name = values.matching(value, r"(?!.*\.\.)\w[\w./+-]*(?<![./])", "Write a branch, a tag or a commit.")
    return name.lower() if re.fullmatch(r"[0-9a-fA-F]{40}", name) else name


def _lay_over(
    below: CheckpointSpec | None, data: dict[str, Any], problems: Problems, prefix: str
) -> CheckpointSpec | None:
    """A revision belongs to its repository: another model does not inherit it."""
    spec, named = below, None
    if data.get("model") is not None:
        spec = {}
        with problems.at(f"{prefix}model"):
            spec = _model(values.text(data["model"]))
            named = spec.get("revision")
            if below and "repo" in spec and below.get("repo") == spec["repo"]:
                spec = {**below, **spec}
    if data.get("revision") is not None and spec != {}:
        with problems.at(f"{prefix}revision"):
            wanted = revision(data["revision"])
            if spec is None or "path" in spec:
                raise HearthError("Only a model from the hub has a revision. Name one, or remove this key.")
            if named not in (None, wanted):
                raise HearthError(f"It is {wanted}, but the model's address names {named}. Keep one.")
            spec = {"repo": spec["repo"], "revision": wanted}
    elif "revision" in data and spec and "repo" in spec and not named:
        spec = {"repo": spec["repo"]}
    return spec


def _model(name: str) -> CheckpointSpec:
    if name.lower().endswith(".gguf") and not _NAME.fullmatch(name):
        raise HearthError("This is a GGUF file, which is not served here. Name the model's safetensors edition.")
    if unexpanded := substitution(name) if not name.startswith("/") else "":
        raise HearthError(f"No shell works out {unexpanded} here. Write org/name, or an absolute folder on the host.")
    if name.startswith("/"):
        return {"path": posixpath.normpath("/" + name.lstrip("/"))}
    match = _URL.fullmatch(name) or _NAME.fullmatch(name)
    if match and ".." not in match["repo"] and not match["repo"].lower().startswith(("huggingface.co/", "hf.co/")):
        spec: CheckpointSpec = {"repo": match["repo"]}
        if match["revision"]:
            spec["revision"] = revision(unquote(match["revision"]))
        return spec
    if "://" in name:
        raise HearthError(
            "This is not the address of a model's page on huggingface.co. "
            "Write org/name; a mirror goes in checkpoint_endpoint."
        )
    raise HearthError(f"{name!r} is not a model. Write org/name, its hub address, or an absolute folder on the host.")


def _with_revision(spec: CheckpointSpec | None) -> CheckpointSpec | None:
    return {"repo": spec["repo"], "revision": spec.get("revision", "main")} if spec and "repo" in spec else spec
