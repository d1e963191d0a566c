"""Which SGLang: a wheel version, a git revision, a working tree or an image, with its lock and patches."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import EngineSpec, TextFile
from ...module_utils.provision.build.identity import changes_of, requirement_lines
from .. import shipped
from . import supply, values
from .checkpoints import revision
from .layers import Layer, topmost
from .problems import Problems
from .supply import Supply

# A service that names no engine gets this one, and keeps it.
DEFAULT_VERSION = "0.5.23"
DEFAULT_PATCHES = ("redact-api-keys",)  # for each wheel that they fit
SOURCES = ("version", "git", "path", "image")
_PATCHED = ("patches", "without_patches")
_BUILT = ("python", "lock", "packages", *_PATCHED)
APPLIES = {
    "version": _BUILT,
    "git": ("ref", "kernels", *_BUILT),
    "path": ("kernels", *_BUILT),
    "image": ("runtime", *_PATCHED),
}
KEYS = (*SOURCES, "ref", "kernels", "runtime", *_BUILT, "check_flags_on_host")
_TAG = re.compile(r"sglang[^/:]*:v?([0-9]+\.[0-9]+\.[0-9]+(?:rc[0-9]+|\.post[0-9]+)?)(?:$|[-@])")
HINTS = dict.fromkeys(("branch", "tag", "commit", "revision"), "Did you mean ref?")


def merge(service_layers: Sequence[Layer]) -> tuple[EngineSpec, bool]:
    """The engine, and whether its flags are to be judged on the host alone."""
    layers = [engine_layer(layer) for layer in service_layers]
    kind, source, since = _source(layers)
    for layer in layers[since:]:
        for key in layer.data:
            if key not in (*SOURCES, *APPLIES[kind], "check_flags_on_host") and layer.data[key] not in (None, []):
                fix = "Remove it" + (", or name a `git` repository." if key in ("ref", "kernels") else ".")
                layer.problems.error(key, f"It does not apply to an engine given by `{kind}`. {fix}")

    engine: dict[str, Any] = {kind: source}
    if kind == "image":
        for layer in layers[:since]:
            if layer.data.get("patches"):
                layer.problems.note("patches", "These are for another engine than the image, and are left out.")
        engine["patches"] = _patches(layers[since:], 0, None, version_in_tag(engine))
        engine["runtime"] = topmost(layers, "runtime", lambda value: values.choice(value, ("podman", "docker")))
    else:
        kernels = topmost(layers, "kernels", lambda value: values.choice(value, ("prebuilt", "compiled")))
        engine["ref"] = topmost(layers[since:], "ref", _ref, "main") if kind == "git" else None
        version = source if kind == "version" else _tagged(layers[since:], engine["ref"])
        engine["kernels"] = kernels if kind != "version" and kernels != "prebuilt" else None
        engine["python"] = topmost(layers, "python", _python)
        engine["lock"] = _lock(layers[since:], version)
        engine["packages"] = topmost(layers, "packages", requirements)
        engine["patches"] = _patches(layers, since, version, version_in_tag(engine))
    host_only = topmost(layers, "check_flags_on_host", values.boolean, False)
    return cast(EngineSpec, {key: value for key, value in engine.items() if value}), host_only


def version_in_tag(engine: Mapping[str, Any]) -> str | None:
    """The version that an image's tag or a git ref claims."""
    tag = _TAG.search(engine.get("image") or f"sglang:{engine.get('ref')}")
    return tag[1] if tag else None


def outline(service_layers: Sequence[Layer]) -> tuple[EngineSpec, bool]:
    """As `merge`, but only which SGLang it is. It reads no file and reports nothing."""
    layers = [engine_layer(replace(layer, problems=Problems())) for layer in service_layers]
    kind, source, since = _source(layers)
    engine = {kind: source, "ref": topmost(layers[since:], "ref", _ref, "main")}
    return cast(EngineSpec, engine), topmost(layers, "check_flags_on_host", values.boolean, False)


def engine_layer(layer: Layer) -> Layer:
    written = layer.data.get("engine")
    if isinstance(written, (str, float)) and re.match(r"v?[0-9]+\.[0-9]", str(written)):
        written = {"version": written}
    data = values.fields(written, KEYS, layer.problems, "engine", HINTS)
    return replace(layer, data=data, problems=layer.problems.inside("engine"))


def _source(layers: Sequence[Layer]) -> tuple[str, str, int]:
    """The kind of source, the source, and the layer that chose it. An earlier source's pins are left behind."""
    readers: dict[str, Callable[[Any], str]] = {"version": exact_version, "git": _git, "path": _path, "image": _image}
    kind, source, since = "version", _default_version(layers), 0
    for index, layer in enumerate(layers):
        named = [key for key in SOURCES if layer.data.get(key) is not None]
        if len(named) > 1:
            layer.problems.error(named[1], f"{named[0]} is given too. Keep one of version, git, path and image.")
        for key in named[-1:]:
            value = ""
            with layer.problems.at(key):
                value = readers[key](layer.data[key])
            if (key, value) != (kind, source):
                kind, source, since = key, value, index
    return kind, source, since


def _default_version(layers: Sequence[Layer]) -> str:
    """Empty if it plays no part, because the first layer that says anything of the engine names its source."""
    first = next((layer.data for layer in layers if layer.data), {})
    if any(first.get(key) is not None for key in SOURCES):
        return ""
    return layers[-1].supply.take(supply.DEFAULT_VERSION, DEFAULT_VERSION)


def exact_version(value: Any) -> str:
    pattern = r"v?[0-9]+\.[0-9]+\.[0-9]+((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9.]+)?"
    return values.matching(value, pattern, f"Write one exact version, as {DEFAULT_VERSION}.").removeprefix("v")


def _git(value: Any) -> str:
    address = values.text(value)
    _refuse_credentials(address)
    if re.match(r"https?://github\.com/[^/]+/[^/]+/(tree|pull|commit)/", address):
        raise HearthError("This is a page of the repository. Give its address, and the branch or pull/N as `ref`.")
    pattern = r"(https?|ssh|git|file)://\S+|[\w.-]+@[\w.-]+:\S+|/.+"
    return values.matching(address, pattern, "Write a repository's URL, or an absolute path on the host.").rstrip("/")


def _path(value: Any) -> str:
    fix = "Write the absolute path of a working tree on the host, with no ~."
    return posixpath.normpath(values.matching(value, r"/+[^/\n][^\n]*", fix))


def _refuse_credentials(written: str) -> None:
    if re.search(r"https?://[^/\s]*@|://[^/\s]*:[^/\s]*@", written):
        raise HearthError("The address holds credentials, and builds are recorded. Put them in root's .netrc instead.")


def _ref(value: Any) -> str:
    pull = re.fullmatch(r"(?:#|(?:refs/)?(?:pull|pr)/)([0-9]+)(?:/head)?", values.text(value))
    return f"pull/{pull[1]}" if pull else revision(value)


def _image(value: Any) -> str:
    pattern = r"[a-z0-9][a-z0-9._:/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?"
    return values.matching(value, pattern, "Write name:tag, or name@sha256: and the 64 digits of its digest.")


def _python(value: Any) -> str:
    if isinstance(value, float):  # its minor version has two digits, so YAML's 3.1 can only have been 3.10
        value = "3.10" if value == 3.1 else str(value)
    return values.matching(value, r"3\.[1-9][0-9]|/.+", 'Write a minor version, as "3.12", or a path on the host.')


def requirements(value: Any) -> list[str]:
    found = {values.text(item) for item in values.items(value)}
    for requirement in found:
        _refuse_credentials(requirement)
        values.matching(requirement, r"[A-Za-z0-9/].*", "Write a requirement, as name==1.2.3, and no option.")
    return sorted(found)


def _tagged(layers: Sequence[Layer], ref: str | None) -> str | None:
    """With `lock: true`, the tag of a shipped version is built as that version is: with its lock and its patches."""
    asked = next((layer.data["lock"] for layer in reversed(layers) if "lock" in layer.data), None)
    return ref[1:] if asked is True and ref and ref.startswith("v") and _shipped_lock(layers, ref[1:]) else None


def _lock(layers: Sequence[Layer], version: str | None) -> str | None:
    for layer in reversed(layers):
        written = layer.data.get("lock")
        if written is False:
            return None
        if written is not None and written is not True:
            with layer.problems.at("lock"):
                content = layer.text_file(values.text(written))["content"]
                _refuse_credentials(content)
                return content
        if "lock" in layer.data:
            break
    return _shipped_lock(layers, version) if version else None


def _shipped_lock(layers: Sequence[Layer], version: str) -> str:
    return layers[-1].supply.take(supply.lock_of(version), shipped.lock(version) or "", requirement_lines)


def _patches(layers: Sequence[Layer], since: int, version: str | None, claimed: str | None) -> list[TextFile]:
    """Patches add up from layer to layer: the shipped ones by name, then the user's in the order given."""
    supplied = layers[-1].supply
    found = {patch["name"]: patch for patch in _default_patches(supplied, version)} if version else {}
    ours = {*shipped.patch_names(), *found}
    for index, layer in enumerate(layers):
        if "patches" in layer.data and not values.items(layer.data["patches"]):
            found.clear()
        for item in values.items(layer.data.get("patches")):
            with layer.problems.at("patches"):
                name = values.text(item)
                if "/" in name or Path(name).suffix in (".patch", ".diff"):
                    patch = layer.text_file(name)
                    if found.setdefault(patch["name"], patch) != patch:
                        raise HearthError(f"Two different patches are called {patch['name']}. Rename one.")
                elif text := _shipped_patch(supplied, name, version, claimed):
                    found[name] = {"name": name, "content": text}
                    ours.add(name)
                elif name in DEFAULT_PATCHES:
                    layer.problems.note("patches", f"{name} is left out. The engine's log is filtered without it.")
                elif index < since and name in ours:
                    layer.problems.note("patches", f"{name} is not written for SGLang {version}, and is left out.")
                else:  # it is asked for by name, so it does not stay left out; this says why if it does not fit
                    supplied.unpin(supply.patch_for(name, version or claimed))
                    _shipped_patch(supplied, name, version, claimed)
                    found[name] = shipped.patch(name, version)
        with layer.problems.at("without_patches"):
            for name in values.words(layer.data.get("without_patches")):
                if found.pop(Path(name).name, None) is None and name not in ours:
                    raise HearthError(f"{name} is not among its patches ({', '.join(found)}). Correct the name.")
    first = sorted(name for name in found if name in ours)
    return [found[name] for name in (*first, *(name for name in found if name not in ours))]


def _default_patches(supplied: Supply, version: str) -> list[TextFile]:
    """The list carries its patches' safety fixes, so that such a patch also reaches a service that had none."""
    texts = {name: text for name in DEFAULT_PATCHES if (text := _todays_patch(name, version, None))}
    today = " ".join(texts)
    if fixes := sum(map(supply.safety_fixes, texts.values())):
        today += f"\nSafety-fix: {fixes}"
    names = supplied.take(supply.default_patches_of(version), today).partition("\n")[0].split()
    for name in names:
        if supplied.pinned(supply.patch_for(name, version)) == "":
            supplied.unpin(supply.patch_for(name, version))
    return [{"name": name, "content": _shipped_patch(supplied, name, version, None)} for name in names]


def _shipped_patch(supplied: Supply, name: str, version: str | None, claimed: str | None) -> str:
    """Its text for this service. Empty if it does not fit."""

    def meaning(text: str) -> object:
        return changes_of({"name": name, "content": text})

    return supplied.take(supply.patch_for(name, version or claimed), _todays_patch(name, version, claimed), meaning)


def _todays_patch(name: str, version: str | None, claimed: str | None) -> str:
    """A version that is only `claimed`, by a tag, gets the newest text if none fits it. A default patch must fit."""
    if name not in shipped.patch_names():
        return ""
    fitting = shipped.patch_texts(name).get(version or claimed or "", "")
    if fitting or version or (claimed and name in DEFAULT_PATCHES):
        return fitting
    return shipped.patch(name, None)["content"]
