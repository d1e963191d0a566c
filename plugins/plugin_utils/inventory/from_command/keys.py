"""Giving each part of a pasted command to the key of the service that it belongs to."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ....module_utils.base.errors import HearthError
from ....module_utils.base.system.secrets import masked
from ....module_utils.sglang.reserved import CARD_STEP, DEVICE, FIRST_CARD, SIZES, TP
from ....module_utils.sglang.resolved.parallelism import tp_groups
from .. import engines, environment, placement, values
from ..layers import Layer
from ..pasted import command
from ..pasted.launch import Launch
from ..pasted.shell import Word

VISIBLE = "CUDA_VISIBLE_DEVICES"
_OF_THE_OLD_INSTALL = ("PATH", "PYTHONPATH", "VIRTUAL_ENV", "HOME", "HF_HOME", "CUDA_HOME")


def unpack(layer: Layer) -> None:
    """If the layer's `args` is a command, read it and take its variables and its image. Its flags need the engine."""
    args = layer.data.get("args")
    if args is None or isinstance(args, dict):
        return
    launch = layer.pasted = Launch()
    items = values.items(args)
    layer.data["args"] = [item for item in items if isinstance(item, dict)]
    with layer.problems.at("args"):
        words = [item for item in items if not isinstance(item, dict)]
        launch = layer.pasted = command.read(args if isinstance(args, str) else words)
    for message in launch.errors:
        layer.problems.error("args", message)
    for message in launch.notes:
        layer.problems.note("args", message)
    _variables(layer, launch)
    if launch.image:
        with layer.problems.at("args"):
            _image(layer, settled(launch.image, "the image's name"))


def settled(word: Word, what: str = "the value itself", name: str = "") -> str:
    """`name` is of the flag or variable whose value it is. Part of a password can look like a shell's variable."""
    if word.unexpanded:
        found = word.unexpanded if word.text == word.unexpanded or masked(name, word.text) == word.text else "its $"
        raise HearthError(f"No shell works out {found} here. Write {what}, or an Ansible variable as {{{{ name }}}}.")
    return word.text


def _variables(layer: Layer, launch: Launch) -> None:
    pasted = {name: word for name, word in launch.env.items() if name != VISIBLE}
    if not pasted:
        return
    with layer.problems.at("env"):
        env = layer.data["env"] = environment.entries(layer.data.get("env"))
        for name, word in pasted.items():
            with layer.problems.at(f"args, variable {name}" if name.isidentifier() else "args"):
                environment.check_name(name)
                value = settled(word, name=name)
                if name in env and (env[name] is None or environment.text(env[name]) != value):
                    raise HearthError(f"The command and env.{name} give it different values. Keep one.")
                env[name] = value
                if name in _OF_THE_OLD_INSTALL:
                    advice = "The engine is built and set up for you, so remove it unless the new engine needs it."
                    layer.problems.note(f"env.{name}", f"It is taken from the command. {advice}")


def _image(layer: Layer, image: str) -> None:
    engine = engines.engine_layer(layer).data
    for key in engines.SOURCES:
        if engine.get(key) is not None and (key, engine[key]) != ("image", image):
            raise HearthError(f"The command runs an image, and engine.{key} names another engine. Keep one.")
    layer.data["engine"] = {**engine, "image": image}


def cards(layer: Layer, launch: Launch, flags: dict[str, Any]) -> None:
    """Set `gpus` to the cards that the command chose. Each way of choosing counts within the one around it."""
    chosen = _listed(launch.devices)
    if VISIBLE in launch.env:
        chosen = _within(chosen, _listed([launch.env[VISIBLE]]), VISIBLE)
    base, step = values.whole(flags.get(FIRST_CARD, 0)), values.whole(flags.get(CARD_STEP, 1), least=1)
    if (base, step) != (0, 1):
        for flag in (FIRST_CARD, CARD_STEP):
            flags.pop(flag, None)
        chosen = _within(chosen, [base + rank * step for rank in range(_ranks(flags))], f"--{FIRST_CARD}")
    own = layer.data.get("gpus")
    if chosen is None and launch.device_count and (own is None or len(_own(own)) != launch.device_count):
        raise HearthError(f"--gpus {launch.device_count} does not say which cards. List that many under `gpus`.")
    if chosen is not None and layer.is_recipe:
        raise HearthError("A recipe cannot choose cards. Take that out of the command, and give the service `gpus`.")
    if chosen is not None and own is None:
        layer.data["gpus"] = chosen
    elif chosen is not None and set(_own(own)) != set(chosen):
        names = ", ".join(map(str, chosen)) or "none"
        raise HearthError(f"The command chooses the GPUs {names}, and `gpus` names others. Keep one.")
    several = len(_own(layer.data.get("gpus", "all"))) != 1 and "cpu" not in (
        flags.get(DEVICE),
        layer.data.get("device"),
    )
    if several and not (layer.is_recipe or layer.data.get("recipe") or flags.keys() & SIZES):
        message = f"The command sets no {TP}, so it ran on one card. Here the model is split over all of `gpus`."
        layer.problems.note("args", f"{message} For one card, name just that one.")


def _own(written: Any) -> list[int | str]:
    """`all` stands for an unknown number of cards, and so equals no list."""
    try:
        found = placement.gpus(written)
    except HearthError:  # which is reported under `gpus`
        return []
    return [] if isinstance(found, str) else found


def _listed(words: list[Word]) -> list[int | str] | None:
    """The cards in the order given. None stands for no choice."""
    names = [name for word in words for name in re.split(r"[,\s]+", settled(word, "the cards under `gpus`")) if name]
    if not words or "all" in names:
        return None
    return [gpu for name in names if name not in ("-1", "none", "void") for gpu in placement.gpus(name)]


def _within(outer: list[int | str] | None, inner: list[Any] | None, how: str) -> list[int | str] | None:
    if outer is None or inner is None:
        return inner if outer is None else outer
    if any(isinstance(gpu, int) and gpu >= len(outer) for gpu in inner):
        raise HearthError(f"{how} counts past the cards that the command was given. Choose them under `gpus` alone.")
    return [outer[gpu] if isinstance(gpu, int) else gpu for gpu in inner]


def _ranks(flags: Mapping[str, Any]) -> int:
    sizes = {flag: values.whole(flags[flag], least=1, most=1000) for flag in SIZES if flag in flags}
    return sizes.get(TP, 1) * tp_groups({**flags, **sizes})
