"""The flags of a pasted command, under their full names and without those that the collection sets itself."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ....module_utils.base.errors import HearthError
from ....module_utils.sglang import reserved
from .. import values
from ..flag_check import FlagCheck
from ..layers import Layer
from ..pasted.command import MODEL
from ..pasted.launch import Launch
from ..pasted.shell import Word
from ..spelling import flag_name
from . import keys, mounts

_NOT_A_FLAG = re.compile(r"[\u2010-\u2015\u2212]-?[a-z]|-[a-z][a-z-]*$")


def read(layer: Layer, launch: Launch, check: FlagCheck) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    given: dict[str, list[Word]] = {}
    with layer.problems.at("args"):
        for written, words in _grouped(launch):
            with layer.problems.at("args." + re.split(r"[\s:]", written.lstrip("-"))[0]):
                flag = _full_name(flag_name(written), check, layer)
                if (
                    flag in given
                    and flag not in (*reserved.ADDRESS, *reserved.REFUSED)
                    and _loose(given[flag]) != _loose(words)
                ):
                    raise HearthError("It is given twice, with different values. SGLang takes the last; keep one.")
                given[flag] = words
    if launch.whole and reserved.MODEL not in given:
        _find_model(given, check)
    _join_draft_revision(given)
    for flag in _set_for_you(given, layer):
        with layer.problems.at(f"args.{flag}"):
            for word in given.pop(flag)[1:]:
                keys.settled(word, "the flags that it stands for")
                raise HearthError("It takes one value, and more follow. Remove them.")
        reason = "callers use router_listen and router_port" if flag in reserved.ADDRESS else "it follows from `nodes`"
        launch.dropped.append(f"--{flag} ({reason})")
    for flag, words in given.items():
        with layer.problems.at(f"args.{flag}"):
            flags[flag] = (
                None if flag in reserved.REFUSED else _value(flag, words, launch, layer, flag in reserved.MOVED)
            )
    if launch.whole:
        mounts.judge(launch, flags, layer.problems)
        with layer.problems.at("args"):
            keys.cards(layer, launch, flags)
    if launch.dropped:
        layer.problems.note("args", f"Dropped from the command: {'; '.join(dict.fromkeys(launch.dropped))}.")
    return flags


def _grouped(launch: Launch) -> Iterator[tuple[str, list[Word]]]:
    """Each flag with its values. As in `sglang serve`, a first word that is no flag is the model."""
    groups: list[tuple[str, list[Word]]] = []
    for word in launch.words:
        if word.text.startswith("--") and word.text != "--":
            flag, equals, value = word.text.partition("=")
            groups.append((flag, [Word(value, word.unexpanded)] if equals else []))
        elif word.typed is None and launch.whole and _NOT_A_FLAG.match(word.text) and groups:
            raise HearthError(f"A word after {groups[-1][0].split()[0]} starts with the wrong dash. Write --flag.")
        elif not groups or (len(groups) == 1 and groups[0][0] == f"--{reserved.MODEL_TYPE}" and groups[0][1]):
            groups.append((f"--{reserved.MODEL}", [word]))
        elif word.text.strip() or word.typed is not None:
            groups[-1][1].append(word)
    yield from groups


def _full_name(flag: str, check: FlagCheck, layer: Layer) -> str:
    full = flag_name(check.expanded(flag))
    if full != flag:
        layer.problems.note(f"args.{flag}", f"It is read as --{full}, the only flag that starts so.")
    return full


def _find_model(given: dict[str, list[Word]], check: FlagCheck) -> None:
    """A model that stands among the flags is the word that its flag has no room for."""
    for flag, words in given.items():
        room = {"0": 0, "1": 1}.get(check.takes(flag) or "")
        if room is not None and len(words) == room + 1 and MODEL.fullmatch(words[-1].text):
            given[reserved.MODEL] = [words.pop()]
            return


def _join_draft_revision(given: dict[str, list[Word]]) -> None:
    """The key `draft` takes both, as org/name@revision. A draft inside the model has the model's revision anyway."""
    drafts, revisions = given.get(reserved.DRAFT, []), given.get(reserved.DRAFT_REVISION, [])
    if revisions and not drafts and revisions == given.get(reserved.REVISION):
        del given[reserved.DRAFT_REVISION]
    elif len(drafts) == len(revisions) == 1 and not drafts[0].text.startswith("/"):
        (draft,), (revision,) = drafts, given.pop(reserved.DRAFT_REVISION)
        given[reserved.DRAFT] = [Word(f"{draft.text}@{revision.text}", draft.unexpanded or revision.unexpanded)]


def _loose(words: list[Word]) -> list[Any]:
    return [values.loose(word.text) for word in words]


def _set_for_you(given: dict[str, list[Word]], layer: Layer) -> list[str]:
    """The flags for several nodes count only if they agree with `nodes`."""
    nodes = layer.data.get("nodes")
    count = len(re.findall(r"[^,\s]+", " ".join(map(str, values.items(nodes))))) or 1
    agrees = _loose(given.get(reserved.NODE_COUNT, [Word("1")])[:1]) == [count]
    return [flag for flag in given if flag in reserved.ADDRESS or (flag in reserved.NODES and agrees)]


def _value(flag: str, words: list[Word], launch: Launch, layer: Layer, moved: bool) -> Any:
    for word in words:
        # Flags alone have always been taken as text, and an inventory that works so must go on working.
        if launch.whole or moved or flag in reserved.NUMERIC or len(words) > 1:
            keys.settled(word, name=flag)
        elif word.unexpanded and not word.unexpanded.startswith("<"):
            layer.problems.note(f"args.{flag}", values.as_it_stands(word.unexpanded))
    found = [word.text if word.typed is None else word.typed for word in words]
    return True if not found else found[0] if len(found) == 1 else found
