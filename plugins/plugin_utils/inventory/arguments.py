"""Laying one layer's flags and files over another's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.model.description import Description
from ...module_utils.model.specs import TextFile
from ...module_utils.sglang.reserved import DEFAULTS, MODEL_TYPE, MOVED, REFUSED, TEMPLATE
from ...module_utils.sglang.spelling import meaning
from . import engines, values
from .flag_check import FlagCheck
from .from_command import flags as pasted_flags
from .from_command import keys as pasted_keys
from .layers import Layer
from .pasted.shell import substitution
from .source import find_file
from .spelling import flag_name, flag_value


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
            given += pasted_flags.read(layer, layer.pasted, FlagCheck(*engines.outline(layers))).items()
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
            if flag == MODEL_TYPE:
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


def merge(layers: Sequence[Layer], check: FlagCheck) -> tuple[dict[str, Any], dict[str, TextFile]]:
    """The final flags as they were written, and the files whose paths become flags. A flag is in one of them."""
    args: dict[str, Any] = dict(DEFAULTS)
    files: dict[str, TextFile] = {}
    for layer in layers:
        own_args = _args(layer)
        own_files = _files(layer, own_args)
        for flag, value in own_args.items():
            if value is None and check.takes(flag) == "0" and without(args, {flag: None}, check.description) == args:
                report = layer.problems.error if check.exact else layer.problems.note
                report(f"args.{flag}", "It has no value. Write true to set it, or false to leave it out.")
        args = without(args, {**own_args, **dict.fromkeys(own_files)}, check.description)
        args.update({flag: value for flag, value in own_args.items() if value is not None})
        files = {flag: file for flag, file in files.items() if flag not in own_args and flag not in own_files}
        files.update({flag: file for flag, file in own_files.items() if file})
    return args, dict(sorted(files.items()))


def without(below: dict[str, Any], above: dict[str, Any], description: Description) -> dict[str, Any]:
    """The flags of a lower layer that a higher one does not replace, under any of their names."""
    replaced: set[str] = set()
    for flag, value in above.items():
        replaced.update(name.removeprefix("no-") for name in (flag, *meaning(description, flag, value)))
    kept = {}
    for flag, value in below.items():
        meant = meaning(description, flag, value)
        left = {name: each for name, each in meant.items() if name.removeprefix("no-") not in replaced}
        if flag not in replaced:
            kept.update({flag: value} if left == meant else left)  # an old flag can stand for two
    return kept


def _args(layer: Layer) -> dict[str, Any]:
    args: dict[str, Any] = {}
    for flag, given in layer.data["args"].items():
        with layer.problems.at(f"args.{flag}"):
            args[flag] = flag_value(flag, given)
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
                files[flag] = None if path is None else layer.text_file(values.text(path))
    template = args.get(TEMPLATE)
    if isinstance(template, str) and _on_controller(template, layer):
        with layer.problems.at(f"args.{TEMPLATE}"):
            del args[TEMPLATE]
            files[TEMPLATE] = layer.text_file(template)
    return files


def _on_controller(template: str, layer: Layer) -> bool:
    """A bare word is one of SGLang's own templates, and an absolute path that is not here is on the host."""
    if template.startswith("/"):
        return find_file(template, ()) is not None
    return "/" in template or template.endswith((".jinja", ".jinja2", ".j2", ".json"))
