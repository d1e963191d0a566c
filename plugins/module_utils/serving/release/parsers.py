"""The parsers of a service that names none: chosen once by its build's advice, and then pinned. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...base.files import digest
from ...model.advice import Advice, Verdict
from ...model.build import Build
from ...model.description import description_of
from ...model.findings import info, warning
from ...model.pins import pin_name
from ...model.release import Identity, Release
from ...model.specs import Finding
from ...sglang import reserved
from ...sglang.spelling import canonical

_AGAIN = "-e hearth_update_pins=true"


@dataclass
class Choice:
    key: str = ""  # of the advice in its build's record; empty for a service that needs none
    advice: Advice | None = None  # None until the build has been asked
    flags: dict[str, str] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    kept_empty: list[str] = field(default_factory=list)  # the pins of the parsers that it has been running without
    findings: list[Finding] = field(default_factory=list)  # for a release that is new
    lacks: list[Finding] = field(default_factory=list)  # for every run


def _prompting(release: Identity) -> list[Any]:
    """What decides, beside the model's own files, how it is prompted."""
    given = [release.args.get(flag) for flag in (reserved.TEMPLATE, reserved.TOKENIZER)]
    return [*given, release.templates.get(reserved.TEMPLATE)]


def _subject(release: Identity) -> str:
    """A choice holds through other revisions and engines, but not for another model or template."""
    spec = release.checkpoints["model"]["spec"]
    return f"{spec.get('repo') or spec['path']} {digest(_prompting(release), 8)}"


def choose(
    wanted: Identity,
    unnamed: Iterable[str],
    build: Build | None,
    pins: Mapping[str, str],
    serving: Iterable[Release],
) -> Choice:
    """`wanted` has only the parsers that its service names, and `unnamed` are the flags that it leaves to us."""
    if wanted.kind != "chat":
        return Choice()
    options = [wanted.args.get(flag) for flag in reserved.PROMPT_OPTIONS]
    choice = Choice(digest([wanted.checkpoints["model"]["identity"], _prompting(wanted), options]))
    choice.advice = build.get("advice", {}).get(choice.key) if build else None
    verdicts = (choice.advice or Advice()).get("parsers", {})
    subject = _subject(wanted)
    running = [each for each in serving if isinstance(each, Identity) and each.service == wanted.service]
    for flag in reserved.PARSERS:
        verdict = verdicts.get(flag)
        if flag not in unnamed:
            choice.findings += _doubts(flag, wanted.args.get(flag), verdict)
            continue
        name = pin_name(wanted.service, f"{flag} for {subject}")
        kept = pins.get(name)
        if any(flag not in each.args and _subject(each) == subject for each in running):
            kept = ""
        if kept == "":
            choice.kept_empty.append(name)
            choice.lacks += _lacks(flag, verdict)
        elif kept and _is_offered(flag, kept, build):
            choice.flags[flag] = choice.pins[name] = kept
            choice.findings += _doubts(flag, kept, verdict)
        elif verdict and verdict["chosen"]:
            choice.flags[flag] = choice.pins[name] = verdict["chosen"]
        if verdict and kept != "" and choice.flags.get(flag) == verdict["chosen"]:
            choice.findings += _reasons(flag, verdict)
    failure = (choice.advice or Advice()).get("failure")
    if failure and len(choice.flags) + len(choice.kept_empty) < len(list(unnamed)):
        message = f"Its parsers could not be chosen. Name them in args, or ask again with {_AGAIN}. {failure}"
        choice.findings.append(warning("parser", message))
    return choice


def _is_offered(flag: str, parser: str, build: Build | None) -> bool:
    description = description_of(build)
    offered = description.get("flags", {}).get(flag, {}).get("choices")
    return not offered or canonical(description, {flag: parser})[flag] in offered


def _reasons(flag: str, verdict: Verdict) -> list[Finding]:
    if verdict["chosen"]:
        return [info("parser", f"Its {flag} is {verdict['chosen']}, because {verdict['why']}.")]
    return [warning("parser", f"It has no {flag}, because {verdict['why']}.")] if verdict["why"] else []


def _lacks(flag: str, verdict: Verdict | None) -> list[Finding]:
    if not verdict or not verdict["chosen"]:
        return []
    message = (
        f"It runs with no {flag}, and {verdict['chosen']} fits: {verdict['why']}. To take that, with a restart, "
        f"write `{flag}: {verdict['chosen']}` in args. To go without, write null."
    )
    return [info("parser", message)]


def _doubts(flag: str, named: str | None, verdict: Verdict | None) -> list[Finding]:
    if not named or not verdict or not verdict["fitting"]:
        return []
    if (verdict["guess"] if named == "auto" else named) in verdict["fitting"]:
        return []
    message = f"Its {flag}, {named}, fails a round trip through the chat template, and {verdict['chosen']} passes."
    return [warning("parser", f"{message} Consider `{flag}: {verdict['chosen']}` in args.")]
