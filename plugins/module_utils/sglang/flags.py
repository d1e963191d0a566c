"""A command line from flags, and what a build's description says against a service's flags and variables. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..base.spelling import closest, did_you_mean
from ..model.description import Description, Flag
from ..model.findings import error, warning
from ..model.specs import Finding
from . import reserved
from .renames import RENAMES
from .spelling import first_name, meaning

# People name a parser after their model. These families use one that is named otherwise.
PARSER_OF_FAMILY = {
    reserved.TOOL_PARSER: (("qwen3", "qwen3_coder"), ("glm5", "glm47"), ("kimik2", "kimi_k2")),
    "reasoning-parser": (("qwen3", "qwen3"), ("glm", "glm45"), ("kimik2", "kimi_k2")),
}


def to_argv(args: Mapping[str, Any]) -> list[str]:
    """True is a bare flag, False and None are absent, a list is several words and a dict is JSON."""
    argv = []
    for name, value in args.items():
        if value is None or value is False:
            continue
        words = _words(value)
        if len(words) == 1 and words[0].startswith("-"):
            argv.append(f"--{name}={words[0]}")  # as a word of its own, argparse would take it for a flag
        else:
            argv += [f"--{name}", *words]
    return argv


def _words(value: Any) -> list[str]:
    if value is True:
        return []
    items = value if isinstance(value, (list, tuple)) else [value]
    return [str(item) if isinstance(item, str) else json.dumps(item, sort_keys=True) for item in items]


def _engine(version: str | None) -> str:
    return f"SGLang {version}" if version else "This SGLang"


def check(description: Description, args: Mapping[str, Any], version: str | None) -> Iterator[tuple[str, Finding]]:
    """What this build would refuse or misread in flags as they were written, each with the flag that it concerns."""
    flags, engine = description.get("flags"), _engine(version)
    if not flags:
        return
    earlier: dict[str, tuple[str, Any]] = {}
    for written, given in args.items():
        meant = {name: value for name, value in meaning(description, written, given).items() if value is not None}
        found = list(_respelt(description, written, given, meant, engine))
        for name, value in meant.items():
            other, its_value = earlier.setdefault(name, (written, value))
            if its_value != value:
                message = f"--{other} and --{written} are one flag in {engine}, and their values differ. Keep one."
                found.append(error("flag-twice", message))
            found += _check_off(flags, name, engine) if value is False else _check_value(flags, name, value, engine)
        for finding in found:
            yield written, finding


def check_variables(
    description: Description, names: Iterable[str], version: str | None
) -> Iterator[tuple[str, Finding]]:
    """The same for the names of environment variables."""
    removed, deprecated = description.get("removed_variables", {}), description.get("deprecated_variables", {})
    for name in names:
        if name in removed:
            yield name, error("variable-removed", f"{_engine(version)} refuses to start with {name}: {removed[name]}.")
        elif name in deprecated:
            yield name, warning("variable-deprecated", f"{_engine(version)} has deprecated {name}. {deprecated[name]}")


def _respelt(
    description: Description, written: str, given: Any, meant: Mapping[str, Any], engine: str
) -> Iterator[Finding]:
    """Say so where an old name or an old value is replaced."""
    flag = description["flags"].get(written, {})
    name = first_name(description, written)
    old_name = name.removeprefix("no-") not in meant and name not in meant
    old_alias = "deprecated" in flag and "same_as" in flag
    old_value = isinstance(given, str) and given in flag.get("renamed_choices", {})
    if meant and (old_name or old_alias or old_value):
        now = " and ".join(f"{new}: {' '.join(_words(value)) or 'true'}" for new, value in meant.items())
        yield Finding(level="info", code="flag-renamed", message=f"{engine} knows it as {now}, which is used.")


def _check_off(flags: Mapping[str, Flag], name: str, engine: str) -> Iterator[Finding]:
    """Where leaving a flag out may not switch off what was meant."""
    if name not in flags:
        yield warning("flag-off", f"{name}: false does nothing. {_unknown(flags, name, engine)['message']}")
    elif flags[name].get("takes") == "1" and f"no-{name}" not in flags and "removed" not in flags[name]:
        yield error("flag-off", f"In {engine}, --{name} takes a value, so false cannot switch it off. {_QUOTE}")


_QUOTE = "If YAML read yes, no, on or off as a boolean, put the word in quotes. Write null to leave the flag out."


def _check_value(flags: Mapping[str, Flag], name: str, value: Any, engine: str) -> Iterator[Finding]:
    if name not in flags:
        yield _unknown(flags, name, engine)
        return
    flag, words = flags[name], _words(value)
    if "removed" in flag:
        yield error("flag-removed", f"{engine} says: {flag['removed']}")
        return
    if wanted := _other_arity(name, flag, len(words)):
        hint = f" {_QUOTE}" if value is True else ""
        yield error("flag-arity", f"In {engine}, --{name} takes {wanted}.{hint}")
        return
    for word in words:
        if "choices" in flag and word not in flag["choices"]:
            yield _bad_choice(name, word, flag["choices"], engine)
        elif wanted := _other_type(name, flag, word):
            yield error("flag-value", f"In {engine}, --{name} takes {wanted} with no separator or unit, not {word!r}.")
        elif len(words) > 1 and re.fullmatch(r"-(?!\d+$|\d*\.\d+$)[^ ]+", word):
            yield error("flag-value", f"{engine} would read {word!r} in the list for --{name} as a flag. Remove it.")
    if "deprecated" in flag:
        yield warning("flag-deprecated", f"{engine} says of --{name}: {flag['deprecated']}")


def _other_arity(name: str, flag: Flag, count: int) -> str | None:
    """What the flag takes, if that is not this many words."""
    takes = flag.get("takes", "*")
    if takes in ("*", str(count)):
        return None
    if takes == "?":
        return "at most one value" if count > 1 else None
    if takes == "+":
        return None if count else "a list of one or more values"
    if takes == "0":
        return f"no value. Write {name}: true or false"
    if takes == "1":
        return "exactly one value" + (f": {', '.join(flag['choices'])}" if "choices" in flag else "")
    return f"a list of {takes} values"


def _other_type(name: str, flag: Flag, word: str) -> str | None:
    """What the flag takes, if the word is not that."""
    kind = flag.get("type") or ("float" if name in reserved.NUMERIC else "str")
    try:
        {"int": int, "float": float}.get(kind, str)(word)
    except ValueError:
        return "a whole number" if kind == "int" else "a number"
    return None


def _unknown(flags: Mapping[str, Flag], name: str, engine: str) -> Finding:
    newer, older = [], []
    for rename in RENAMES:
        if name == rename.old:
            newer += [f"{new}: {rename.value}" if rename.value else new for new in rename.new if new in flags]
        elif name in rename.new and rename.old in flags:
            older.append(rename.old)
    if newer:
        return error("flag-renamed", f"{engine} no longer has --{name}. Write {' and '.join(newer)} instead.")
    if older:
        return error("flag-renamed", f"{engine} does not have --{name} yet. Its spelling is {' or '.join(older)}.")
    working = [known for known in flags if "removed" not in flags[known]]
    longer = [known for known in working if known.startswith(name)]
    close = sorted(longer, key=lambda known: (not known.startswith(f"{name}-"), len(known)))[:3]
    near = closest(name.replace("_", "-").lstrip("-"), working, 5, 0.75)
    close = close or [known for known in near if _same_subject(name, known)][:2]
    fix = did_you_mean(close) if close else "Remove it, or choose a version that has it."
    return error("flag-unknown", f"{engine} has no flag --{name}. {fix}")


def _same_subject(name: str, known: str) -> bool:
    """Many unrelated flags are alike for no better reason than the words that they start with."""
    one, other = (re.sub(r"^-*(enable|disable)-", "", each.replace("_", "-")) for each in (name, known))
    return bool(closest(one, [other], cutoff=0.8)) or name.endswith(f"-{other}")


def _bad_choice(name: str, word: str, choices: list[str], engine: str) -> Finding:
    plain = {_plain(choice): choice for choice in choices}
    family = [parser for start, parser in PARSER_OF_FAMILY.get(name, ()) if _plain(word).startswith(start)]
    similar = [plain[match] for match in closest(_plain(word), plain)]
    guesses = [one for one in (plain.get(_plain(word), ""), *family, *similar) if one in choices]
    hint = f" {did_you_mean(guesses[:1])}" if guesses else ""
    message = f"{engine} does not accept {word!r} for --{name}.{hint} It accepts: {', '.join(choices)}."
    return error("flag-choice", message)


def _plain(word: str) -> str:
    return re.sub(r"[^a-z0-9]", "", word.lower())
