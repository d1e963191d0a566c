"""Laying one layer's flags and files over another's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import TextFile
from ...module_utils.sglang.versioned import translate
from . import engines, values
from .flag_check import FlagCheck
from .layers import Layer
from .pasted import flags as pasted_flags
from .pasted import keys as pasted_keys
from .pasted.shell import substitution
from .source import find_file, text_file
from .spelling import flag_name, flag_value

DEFAULTS = {"enable-metrics": True}
MOVED = {
    "model-path": "model",
    "revision": "revision",
    "served-model-name": "served_name",
    "speculative-draft-model-path": "draft",
    "device": "device",
    "enable-hierarchical-cache": "cache",
}
_KEYS = "The engine gets a key made on the host. Give callers' keys to the router, in router_api_keys."
_NODES = "It follows from the service's `nodes`. List the hosts there."
REFUSED = {
    "host": "Engines listen on loopback, behind the router. Set the router's address instead (docs/router.md).",
    "port": "Each release gets a port of its own, behind the router. Set router_port instead.",
    "api-key": _KEYS,
    "admin-api-key": _KEYS,
    "config": "The engine's config file is written for you. Put the flags themselves under args.",
    "speculative-draft-model-revision": "Write `draft: {model: org/name, revision: ...}` instead.",
    "nnodes": _NODES,
    "node-rank": _NODES,
    "dist-init-addr": _NODES,
}


def spell(layers: Sequence[Layer]) -> None:
    """Make each layer's `args` a mapping of proper flag names, and move whatever has a key of its own to it."""
    for layer in layers:
        pasted_keys.unpack(layer)
    for layer in layers:
        given = [pair for each in values.items(layer.data.get("args")) for pair in values.mapping(each).items()]
        for flag, value in given:
            if isinstance(value, str) and not value.startswith(("{", "[")) and (unexpanded := substitution(value)):
                layer.problems.note(f"args.{flag}", values.as_it_stands(unexpanded))
        if layer.pasted:
            engine, host_only = engines.outline(layers)
            check = FlagCheck(engine, engines.DEFAULT_VERSION, host_only)
            given += pasted_flags.read(layer, layer.pasted, check, REFUSED, MOVED).items()
        _spell(layer, given)


def _spell(layer: Layer, given: list[tuple[str, Any]]) -> None:
    args: dict[str, Any] = {}
    first: dict[str, str] = {}
    for written, value in given:
        with layer.problems.at(f"args.{written.split('=')[0].split(':')[0].split(' ')[0]}"):
            flag = flag_name(written)
            if flag in first:
                raise HearthError(f"It is the same flag as {first[flag]}, which is also given. Keep one.")
            first[flag] = written
            if flag in REFUSED:
                raise HearthError(f"This flag cannot be set here. {REFUSED[flag]}")
            if flag == "model-type":  # `sglang serve` takes it off before its parser, so no help lists it
                if value not in ("llm", "auto", None):
                    raise HearthError("Only SGLang's language-model server is run here. Write llm, or remove it.")
                layer.problems.note(f"args.{flag}", "It is dropped, since every engine is started as llm.")
            elif flag not in MOVED:
                args[flag] = value
            elif layer.data.get(MOVED[flag]) is None:
                layer.data[MOVED[flag]] = value
            elif not _agrees(layer.data[MOVED[flag]], value):
                raise HearthError(f"It differs from `{MOVED[flag]}`, which says the same thing. Keep that one.")
    layer.data["args"] = args


def _agrees(key_value: Any, flag_value: Any) -> bool:
    return bool(key_value == flag_value or (flag_value is True and isinstance(key_value, dict)))


def merge(layers: Sequence[Layer], check: FlagCheck) -> tuple[dict[str, Any], dict[str, TextFile], list[str]]:
    """The final flags, the files whose paths become flags, and `switched_off`. A flag is in one of them at most."""
    args: dict[str, Any] = dict(DEFAULTS)
    files: dict[str, TextFile] = {}
    off: set[str] = set()
    for layer in layers:
        own_args = _args(layer, check)
        own_files = _files(layer, own_args)
        for flag, value in layer.data["args"].items():
            if value is None and flag not in args and check.takes(flag) == "none":
                layer.problems.error(f"args.{flag}", "It has no value. Write true to set it, or false to leave it out.")
        for flag in (*own_args, *own_files):
            for gone in (flag, flag.removeprefix("no-"), f"no-{flag}"):
                args.pop(gone, None)
                off.discard(gone)
            files.pop(flag, None)
        args.update({flag: value for flag, value in own_args.items() if value is not None and value is not False})
        args.update({f"no-{flag}": True for flag, value in own_args.items() if value is False and check.negates(flag)})
        files.update({flag: file for flag, file in own_files.items() if file})
        off.update(flag for flag, value in own_args.items() if value is False and check.leaves_to_the_build(flag))
    return args, dict(sorted(files.items())), sorted(off)


def _args(layer: Layer, check: FlagCheck) -> dict[str, Any]:
    args: dict[str, Any] = {}
    for written, given in layer.data["args"].items():
        with layer.problems.at(f"args.{written}"):
            translated = translate(written, given, check.translates_for(written))
            if translated != [(written, given)] and given is not None:
                said = {flag: " ".join(map(str, values.items(value))) for flag, value in translated}
                now = " and ".join(f"{flag}: {value}" for flag, value in said.items() if value)
                if now:
                    layer.problems.note(
                        f"args.{written}", f"SGLang {check.translates_for(written)} knows it as {now}, which is used."
                    )
            for name, value in translated:
                flag = check.proper_name(name)
                value = flag_value(flag, value, check.takes(flag))
                if args.get(flag) is not None and value is not None and args[flag] != value:
                    raise HearthError(f"{flag} is also given under another name, with another value. Keep one.")
                args[flag] = args.get(flag) if value is None else value
    return args


def _files(layer: Layer, args: dict[str, Any]) -> dict[str, TextFile | None]:
    files: dict[str, TextFile | None] = {}
    with layer.problems.at("files"):
        for written, path in values.mapping(layer.data.get("files")).items():
            with layer.problems.at(f"files.{written}"):
                flag = flag_name(written)
                if flag in REFUSED or flag in MOVED:
                    raise HearthError(f"This flag cannot be set here. {REFUSED.get(flag) or f'Use {MOVED[flag]}.'}")
                if flag in files or (path is not None and args.get(flag) is not None):
                    raise HearthError("This flag is given twice, under files or args. Keep one.")
                files[flag] = None if path is None else text_file(values.text(path), layer.folders)
    template = args.get("chat-template")
    if isinstance(template, str) and _on_controller(template, layer):
        with layer.problems.at("args.chat-template"):
            del args["chat-template"]
            files["chat-template"] = text_file(template, layer.folders)
    return files


def _on_controller(template: str, layer: Layer) -> bool:
    """A bare word is one of SGLang's own templates, and an absolute path that is not here is on the host."""
    if template.startswith("/"):
        return find_file(template, ()) is not None
    return "/" in template or template.endswith((".jinja", ".jinja2", ".j2", ".json"))
