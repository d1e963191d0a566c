"""Cases that a sound model may get wrong, and the rule by which its mistakes block a release."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from .options import Option
from .reply import Miss
from .session import Case, Session

SECOND_CHANCES = 5
# Where luck alone decides, a case misses every second chance about once for each 17 that come out either way.
_LUCKY_FOR_EACH_LOST = 4

OPTIONS = {
    "demand": Option(
        "list", "Cases that must pass even if the mistake is the model's own. * stands for any text.", elements="str"
    ),
    "min_score": Option(
        "float",
        "The share of cases that must pass. Below it the server counts as broken. Without it, half.",
        least=0,
        most=1,
    ),
}


@dataclass(frozen=True)
class Question:
    name: str
    expected: Any
    ask: Callable[[Case], None]  # raises Miss for a wrong answer
    demanded: bool = False
    groups: Sequence[str] = ()  # a sound server passes some case of each, such as "at 16000 tokens"
    key: str = ""  # by which later releases know the case, if not by its name
    guessable: bool = True  # if not, one right answer of any draw shows that the server can give it


def examine(session: Session, questions: Sequence[Question]) -> list[Case]:
    """Ask the questions side by side, and decide which of the model's own mistakes are only its limits."""
    first = len(session.cases)
    with ThreadPoolExecutor(session.width) as pool:
        cases = list(pool.map(partial(_put, session), questions))
    asked = {case: question for case, question in zip(cases, questions) if case in session.cases}
    session.cases[first:] = asked
    own = [case for case in asked if _is_the_models(case) and case.name not in session.options["waive"]]
    broken = _why_broken(session)
    reasons = {case: _why_demanded(session, asked[case]) or broken for case in own}
    if not any(reasons.values()):
        sound = _sound_groups(session, asked, own)
        for case in own:
            reasons[case] = next((f"no case {group} passes" for group in asked[case].groups if group not in sound), "")
    if not any(reasons.values()):
        for case in _lost(session, asked, own):
            reasons[case] = f"it was right before, and is now wrong {SECOND_CHANCES + 1} times in a row"
    for case, reason in reasons.items():
        case.is_limit = not reason
        if case.fault and reason:
            case.fault.cause += f", but {reason}"
    return list(asked)


def _put(session: Session, question: Question, is_second_chance: bool = False) -> Case:
    session.transport.require_time()
    with session.case(question.name, question.expected, is_second_chance) as case:
        case.key = question.key or question.name
        question.ask(case)
    return case


def _is_the_models(case: Case) -> bool:
    return isinstance(case.fault, Miss) and case.fault.is_the_models


def _why_demanded(session: Session, question: Question) -> str:
    patterns = session.options["demand"] or ()
    if question.demanded or any(fnmatchcase(question.name, pattern) for pattern in patterns):
        return "the case is demanded"
    return ""


def _why_broken(session: Session) -> str:
    counted = [case for case in session.cases if case.name not in session.options["waive"]]
    passed = [case for case in counted if case.fault is None]
    least = 0.5 if session.options["min_score"] is None else session.options["min_score"]
    if len(passed) < least * len(counted):
        return f"only {len(passed)} of {len(counted)} cases pass, too few for a sound server (min_score)"
    return ""


def _sound_groups(session: Session, asked: dict[Case, Question], own: Sequence[Case]) -> set[str]:
    """A group is a few cases, which a modest model can all miss by luck. So those are asked once more."""
    sound = {group for case, question in asked.items() if case.fault is None for group in question.groups}
    doubtful = [asked[case] for case in own if not (asked[case].guessable or sound.issuperset(asked[case].groups))]
    with ThreadPoolExecutor(session.width) as pool:
        again = list(pool.map(partial(_put, session, is_second_chance=True), doubtful))
    return sound.union(*(question.groups for question, case in zip(doubtful, again) if case.fault is None))


def _lost(session: Session, asked: dict[Case, Question], own: Sequence[Case]) -> list[Case]:
    """The cases that were right before and stay wrong when sampled, if they are more than luck explains."""
    before = session.target.answers
    doubtful = [case for case in own if before.get(case.key)]

    def stays_wrong(case: Case) -> bool:
        return all(_put(session, asked[case], True).fault for _chance in range(SECOND_CHANCES))

    with ThreadPoolExecutor(session.width) as pool:
        lost = [case for case, wrong in zip(doubtful, pool.map(stays_wrong, doubtful)) if wrong]
    gained = [case for case in asked if case.fault is None and before.get(case.key) is False]
    lucky = len(doubtful) - len(lost) + len(gained)
    if len(lost) * _LUCKY_FOR_EACH_LOST > lucky:
        return lost
    if doubtful:
        names = ", ".join(case.name for case in doubtful)
        session.remarks.append(f"Right before and wrong now, but within the model's luck: {names}.")
    return []
