"""SGLang's own checks of releases that have never run, before anything is stopped for them.

They need no weights and no free card. Only a refusal by SGLang stops the run. Meanwhile, a build is asked for its
advice on a model that is new to it.
"""

from __future__ import annotations

import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from ...base.errors import HearthError
from ...base.system.secrets import hide
from ...model.advice import Advice
from ...model.findings import error
from ...model.machine import Machine
from ...model.protocol import Inventory
from ...provision.build import asking
from ...provision.preflight.checks import excuse
from ...serving.release.binding import Binding, Candidate
from ...serving.release.difference import differences, settings
from ...serving.reports import advice
from ...sglang import foresight, parser_trial, programs, questions
from ...sglang.flags import to_argv
from .in_sandbox import Question, answer

AT_ONCE = 4  # each takes a gigabyte or so of the host's memory


class Checked(NamedTuple):
    warnings: list[str]  # one for each release that could not be judged
    modules: dict[str, list[str]]  # FlashInfer's, which each release will need and its build has not compiled


def check(
    machine: Machine, inventory: Inventory, binding: Binding, candidates: list[Candidate], unadvised: list[Candidate]
) -> Checked:
    """Raises HearthError with every refusal."""
    if known := _known_mistakes(binding, candidates):  # for which we have better advice than SGLang's parser has
        raise _refusal(known)
    cards = sorted({gpu["name"] for gpu in binding.facts["gpus"]})
    with ThreadPoolExecutor(min(AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        # Until a build's files are recorded, the age of its record is what shows an edit.
        askable = [each for each in unadvised if each.build and binding.integrity(each).recorded]
        once = {(each.build_id, each.parsers.key): each for each in askable}
        advised = pool.map(partial(_take_advice, machine, inventory, cards), once.values())
        answers = list(pool.map(partial(_verdict, machine, inventory), candidates))
        list(advised)
    refusals, warnings, modules = [], [], {}
    for candidate, (verdict, reason) in zip(candidates, answers):
        name, version = _label(binding, candidate), candidate.build["version"] if candidate.build else ""
        if verdict == questions.REFUSED:
            refusals.append(error("engine-checks", f"{name}: SGLang {version} says: {reason.rstrip('.')}."))
        elif verdict != questions.PASSED:
            warnings.append(f"WARNING: {name}: SGLang's own checks could not be run, and the run goes on. {reason}")
        elif reason:
            modules[candidate.identity.id] = json.loads(reason)
    findings = excuse(refusals, machine.config.ignore)
    if stopping := sorted({each["message"] for each in findings if each["level"] == "error"}):
        raise _refusal(stopping)
    return Checked([*warnings, *(f"WARNING: {each['message']}" for each in findings)], modules)


def _label(binding: Binding, candidate: Candidate) -> str:
    """What to call a candidate.

    A comparison's variants share their service's name, so each is told by how it differs from the first.
    """
    name = candidate.service["name"]
    first = next(each for each in binding.candidates if each.service["name"] == name)
    changes = differences(settings(first.identity), settings(candidate.identity))
    return f"{name} ({'; '.join(map(str, changes))})" if changes else name


def _known_mistakes(binding: Binding, candidates: list[Candidate]) -> list[str]:
    messages: set[str] = set()
    for candidate in candidates:
        errors = [each["message"] for each in candidate.objections if each["level"] == "error"]
        messages.update(f"{_label(binding, candidate)}: {text}" for text in errors)
    return sorted(messages)


def _refusal(messages: list[str]) -> HearthError:
    listed = "".join(f"\n- {message}" for message in messages)
    return HearthError(f"The engine would not start. Nothing that serves was touched.{listed}")


def news(before: Binding, after: Binding) -> list[str]:
    """What the plan could not say, because the builds had not been asked yet."""
    lines = []
    for old, new in zip(before.candidates, after.candidates):
        if old.parsers.advice != new.parsers.advice:
            for each in advice.named(new, [*new.parsers.findings, *new.parsers.lacks]):
                lines.append(f"{'Note' if each['level'] == 'info' else 'WARNING'}: {each['message']}")
            lines += advice.verified_command(new, after.facts)
    return lines


def _verdict(machine: Machine, inventory: Inventory, candidate: Candidate) -> tuple[str, str]:
    """The first word of questions.check's answer, and the rest: why not, or after a pass the modules as JSON."""
    question = Question(
        "checks", ["-c", programs.source_of(questions), "check", programs.source_of(foresight)], to_argv
    )
    try:
        verdict, _space, reason = answer(machine, inventory, candidate, question).partition(" ")
    except HearthError as failure:
        verdict, reason = questions.UNASKED, str(failure)
    return verdict, reason if verdict == questions.PASSED else hide(reason, candidate.identity.secrets["texts"])


def _take_advice(machine: Machine, inventory: Inventory, cards: list[str], candidate: Candidate) -> None:
    """Keep the answer in the build's record, or why there was none."""
    given = partial(programs.trial_question, repo=candidate.service["checkpoint"].get("repo"), cards=cards)
    question = Question("advice", ["-c", programs.source_of(parser_trial)], given)
    try:
        found: Advice = json.loads(answer(machine, inventory, candidate, question))
    except (HearthError, ValueError) as failure:
        found = Advice(failure=str(failure))
    if "failure" in found:
        found["failure"] = hide(found["failure"], candidate.identity.secrets["texts"])
    asking.keep_advice(machine.layout, candidate.build_id, candidate.parsers.key, found)
