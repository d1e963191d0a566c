"""Finding variables that were meant to be ours. Ansible has one namespace, so most unknown names are someone else's."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..module_utils.base import spelling
from .fleet.run import CHANGE_ID

RESULTS = ("acceptance_result", "checkpoint_result", "nvidia_driver_run", "preflight_result", "sglang_build_result")
_PREFIX = re.compile(r"(hearth_sglang|sglang_service|sglang_build|nvidia_driver|sglang|hearth|promote)_")
_ROLE = re.compile(r"(router|checkpoint|cuda|acceptance|preflight|compare|uninstall)_")
_NEVER_OURS = ("ansible_", "_", "hostvars", "vars")
_LONG = 15  # letters, from which a name may have two slips
# Without their prefix these still say what was meant: the first anywhere, the second after -e.
_TELLING = re.compile(r"promote_rollback_\w+")
_TELLING_AS_OPTION = re.compile(r"promote_(?!report_dir|batch_size|canary|approval$|reinstall)\w+|hearth_update_\w+")
_GENERATION = re.compile(r"to|(to_)?generation|(promote_)?rollback(_to)?(_gen|_generation|_target|_version|_id)?")


class Slip(NamedTuple):
    name: str
    meant: str
    on_command_line: bool

    def __str__(self) -> str:
        written = f"-e {self.name}" if self.on_command_line else f"the variable {self.name}"
        return f"Nothing in hearth.sglang reads {written}. {spelling.did_you_mean([self.meant])}"


def find(variables: Mapping[str, Any], extra: Collection[str], known: Collection[str], rollback: bool) -> list[Slip]:
    """`variables` are not templated, and `extra` names those of them that came from -e."""
    slips = []
    for name in sorted(map(str, variables)):
        if name in known or name in RESULTS or name.startswith(_NEVER_OURS):
            continue
        guess = _rollback_wish(name, variables) if rollback and name in extra else None
        guess = guess or meant(name, known, name in extra)
        if guess and not _is_used(name, variables):
            slips.append(Slip(name, guess, name in extra))
    return slips


def meant(written: str, known: Collection[str], on_command_line: bool = False) -> str | None:
    if written.isupper() and written.startswith(("CUDA_", "NVIDIA_", "SGLANG_")):  # for an environment
        return None
    name = re.sub(r"[-.]", "_", written.lower())
    telling = _TELLING_AS_OPTION if on_command_line else _TELLING
    forms = [(each, each) for each in known] + [(_stem(each), each) for each in known if telling.fullmatch(each)]
    close = [(slips, each) for form, each in forms if (slips := _slips(name, form)) is not None]
    if close:
        return min(close)[1]
    return next((each for each in sorted(known) if _misplaced(name, each) or _shortened(name, each)), None)


def _stem(name: str) -> str:
    prefix = _PREFIX.match(name)
    return name[prefix.end() :] if prefix else name


def _slips(name: str, known: str) -> int | None:
    """How many slips of the finger part the two, if few enough. A word that starts otherwise is another word."""
    ours, theirs = known.replace("_", ""), name.replace("_", "")
    initials = [[word[:1] for word in each.split("_")] for each in (name, known)]
    allowed = 2 if len(ours) >= _LONG and initials[0] == initials[1] else 1
    other_word = len(ours) < _LONG and ours[0] not in theirs[:2]
    if other_word or abs(len(ours) - len(theirs)) > allowed or len(set(ours) ^ set(theirs)) > 2 * allowed:
        return None
    distance = spelling.slips(ours, theirs)
    return distance if distance <= allowed else None


def _misplaced(name: str, known: str) -> bool:
    """The right name under another of our prefixes, or its words in another order."""
    if name.count("_") > 1 and sorted(name.split("_")) == sorted(known.split("_")):
        return True
    stem = _stem(name)
    others = name.startswith(("nvidia_driver_", "sglang_")) and _ROLE.match(known)  # as in sglang_cuda_version
    return stem != name and "_" in stem and stem in (known, _stem(known)) and not others and "_dir" not in stem


def _shortened(name: str, known: str) -> bool:
    """A long name with one word left out or cut short."""
    words, whole = name.split("_"), known.split("_")
    if len(words) < 3 or words[0] != whole[0]:
        return False
    if len(words) == len(whole):
        cut = [(word, full) for word, full in zip(words, whole) if word != full]
        return len(cut) == 1 and len(cut[0][0]) >= 3 and cut[0][1].startswith(cut[0][0])
    return words[-1] != "dir" and any(words == whole[:gone] + whole[gone + 1 :] for gone in range(1, len(whole)))


def _rollback_wish(name: str, variables: Mapping[str, Any]) -> str | None:
    """A common word counts only if its value is a generation, a change or one of the services."""
    value, name = str(variables[name]), name.lower().replace("-", "_")
    if value.lstrip("-").isdigit() and _GENERATION.fullmatch(name):
        return "promote_rollback_to"
    if CHANGE_ID.fullmatch(value) and re.search(r"change|rollback|^to$", name):
        return "promote_rollback_change"
    entries = variables.get("sglang_services")
    names = [each.get("name") for each in entries if isinstance(each, Mapping)] if isinstance(entries, list) else []
    named = re.fullmatch(r"((promote|sglang|hearth)_)?(service(_name)?|rollback)", name) and value in names
    return "promote_rollback_service" if named else None


def _is_used(name: str, variables: Mapping[str, Any]) -> bool:
    """Whether another variable is made from it, as in `router_api_keys: ["{{ router_api_key }}"]`."""
    use = re.compile(rf"\{{[{{%][^}}]*(?<![\w.]){re.escape(name)}\b")
    theirs = [value for key, value in variables.items() if key not in (name, "hostvars", "vars", "groups")]
    return any(use.search(text) for text in _texts(theirs))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
