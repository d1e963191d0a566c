"""SGLang's flags: read from a build's own help, checked against it, and spelt as a command line. Pure."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ..model.findings import error, warning
from ..model.specs import Finding
from .versioned import ANY, RENAMES


class Flag(TypedDict, total=False):
    takes: str  # how many words follow: a number, or ?, * or + as in argparse
    choices: list[str]
    same_as: str  # on an alias: the flag's first name
    deprecated: str  # what the help says to use instead


Flags = dict[str, Flag]  # by name, without the leading dashes

# People name a parser after their model. These families use one that is named otherwise.
PARSER_OF_FAMILY = {
    "tool-call-parser": (("qwen3", "qwen3_coder"), ("glm5", "glm47"), ("kimik2", "kimi_k2")),
    "reasoning-parser": (("qwen3", "qwen3"), ("glm", "glm45"), ("kimik2", "kimi_k2")),
}


def parse_help(text: str) -> Flags:
    """Read the first parser in argparse's help. Some versions print the diffusion server's after it."""
    parsers = re.split(r"^usage: ", text, flags=re.MULTILINE)
    flags: Flags = {}
    for entry in re.finditer(r"^  (-\S+(?: \S+)*)(.*(?:\n {3,}.*)*)", "".join(parsers[1:2]), re.MULTILINE):
        forms = [form.partition(" ") for form in re.split(r", (?=-)", entry[1])]
        names = [form[0][2:] for form in forms if form[0].startswith("--") and form[0] != "--help"]
        flag = _read_values(forms[-1][2])
        description = " ".join(entry[2].split())
        if re.match(r"\W*deprecated", description, re.IGNORECASE):
            flag["deprecated"] = description
        for name in names:
            flags[name] = flag if name in (names[0], f"no-{names[0]}") else {**flag, "same_as": names[0]}
    return flags


def _read_values(values: str) -> Flag:
    if values.startswith("["):
        takes = "*" if "..." in values else "?"
    else:
        takes = "+" if "..." in values else str(len(re.sub(r"\{.*?\}", "X", values).split()))
    choices = re.search(r"\{(.*?)\}", values)
    return {"takes": takes, "choices": sorted(choices[1].split(","))} if choices else {"takes": takes}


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


def spelt_off(build: Mapping[str, Any], names: Iterable[str]) -> dict[str, bool]:
    """The --no- forms that this build has for flags that are to be off. The others are off when left out."""
    return {f"no-{name}": True for name in names if f"no-{name}" in (build.get("flags") or {})}


def check_off(flags: Mapping[str, Flag], names: Iterable[str], version: str | None) -> Iterable[Finding]:
    """Where leaving a flag out may not switch off what was meant."""
    engine = f"SGLang {version}" if version else "This SGLang"
    for name in names:
        if name not in flags:
            yield warning("flag-unknown", f"{name}: false does nothing. {_unknown(flags, name, engine)['message']}")
        elif flags[name]["takes"] != "0" and f"no-{name}" not in flags:
            fix = "Give the value that you mean, or write null to leave the flag out."
            yield error("flag-arity", f"In {engine}, --{name} takes a value, so false cannot switch it off. {fix}")


def _words(value: Any) -> list[str]:
    items = [] if value is True else value if isinstance(value, (list, tuple)) else [value]
    return [str(item) if isinstance(item, str) else json.dumps(item, sort_keys=True) for item in items]


def check(flags: Mapping[str, Flag], args: Mapping[str, Any], version: str | None) -> list[Finding]:
    """What this build would refuse or misread in `args`."""
    engine = f"SGLang {version}" if version else "This SGLang"
    findings: list[Finding] = []
    given: dict[str, str] = {}
    for name, value in args.items():
        if value is None:
            continue
        if name not in flags:
            if value is not False:
                findings.append(_unknown(flags, name, engine))
            continue
        first = given.setdefault(flags[name].get("same_as", name), name)
        if first != name:
            findings.append(error("flag-twice", f"--{first} and --{name} are one flag in {engine}. Keep one of them."))
        findings += _check_value(flags, name, value, engine)
    return findings


def _check_value(flags: Mapping[str, Flag], name: str, value: Any, engine: str) -> Iterable[Finding]:
    flag = flags[name]
    if value is False:
        if f"no-{name}" in flags:
            message = f"{name}: false only leaves the flag out. To force it off, write no-{name}: true."
            yield warning("flag-default", message)
        return
    words, takes, choices = _words(value), flag["takes"], flag.get("choices")
    if not {"?": len(words) <= 1, "*": True, "+": bool(words)}.get(takes, str(len(words)) == takes):
        wanted = {
            "0": f"no value. Write {name}: true, or leave it out",
            "1": "exactly one value" + (f": {', '.join(choices)}" if choices else ""),
            "?": "at most one value",
            "+": "a list of one or more values",
        }.get(takes, f"a list of {takes} values")
        yield error("flag-arity", f"In {engine}, --{name} takes {wanted}.")
        return
    for word in words:
        if choices and word not in choices:
            yield _bad_choice(name, word, choices, engine)
        elif len(words) > 1 and re.fullmatch(r"-(?!\d+$|\d*\.\d+$)[^ ]+", word):
            yield error("flag-value", f"{engine} would read {word!r} in the list for --{name} as a flag. Remove it.")
    if "deprecated" in flag:
        yield warning("flag-deprecated", f"{engine} says of --{name}: {flag['deprecated']}")


def _unknown(flags: Mapping[str, Flag], name: str, engine: str) -> Finding:
    newer = [
        new if each.new_value is ANY else f"{new}: {each.new_value}"
        for each in RENAMES
        for new in each.new
        if each.old == name and new in flags
    ]
    if newer:
        return error("flag-renamed", f"{engine} no longer has --{name}. Write {' and '.join(newer)} instead.")
    older = [each.old for each in RENAMES if name in each.new and each.old in flags]
    if older:
        return error("flag-renamed", f"{engine} does not have --{name} yet. Its spelling is {' or '.join(older)}.")
    longer = [known for known in flags if known.startswith(name)]
    close = sorted(longer, key=lambda known: (not known.startswith(f"{name}-"), len(known)))[:3]
    near = difflib.get_close_matches(name.replace("_", "-").lstrip("-"), flags, 5, 0.75)
    close = close or [known for known in near if _same_subject(name, known)][:2]
    fix = f"Did you mean {' or '.join(close)}?" if close else "Remove it, or choose a version that has it."
    return error("flag-unknown", f"{engine} has no flag --{name}. {fix}")


def _same_subject(name: str, known: str) -> bool:
    """Many unrelated flags are alike for no better reason than the words that they start with."""
    one, other = (re.sub(r"^-*(enable|disable)-", "", each.replace("_", "-")) for each in (name, known))
    return difflib.SequenceMatcher(None, one, other).ratio() >= 0.8 or name.endswith(f"-{other}")


def _bad_choice(name: str, word: str, choices: list[str], engine: str) -> Finding:
    refusal = f"{engine} does not accept {word!r} for --{name}."
    for pair in [(each.old_value, each.new_value) for each in RENAMES if each.old == name and name in each.new]:
        for spelling in pair:
            if word in pair and spelling in choices:
                return error("flag-renamed", f"{refusal} This version calls it {spelling}.")
    plain = {_plain(choice): choice for choice in choices}
    family = [parser for start, parser in PARSER_OF_FAMILY.get(name, ()) if _plain(word).startswith(start)]
    similar = [plain[match] for match in difflib.get_close_matches(_plain(word), plain, 1)]
    guess = next((one for one in (plain.get(_plain(word)), *family, *similar) if one in choices), None)
    hint = f" Did you mean {guess}?" if guess else ""
    return error("flag-choice", f"{refusal}{hint} It accepts: {', '.join(choices)}.")


def _plain(word: str) -> str:
    return re.sub(r"[^a-z0-9]", "", word.lower())
