"""A short function that the model writes passes real tests."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping
from functools import partial
from typing import Any

from ..client import exam, values
from ..client.gate import CASE_NAME, CASE_PROMPT, REQUESTS, Gate, chosen, own_cases, select
from ..client.judge import text_of
from ..client.options import Option
from ..client.reply import Miss, Reply
from ..client.session import Case, Session, user
from . import sandbox

_FENCE = re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL)


def _case(signature: str, task: str, *tests: tuple[list[Any], Any]) -> dict[str, Any]:
    function = signature.partition("(")[0]
    return {
        "name": function.replace("_", "-"),
        "prompt": f"Write a Python function `{signature}` that returns {task}. Reply with only the code.",
        "function": function,
        "tests": [{"arguments": arguments, "returns": result} for arguments, result in tests],
    }


CASES = [
    _case("add(a, b)", "the sum of a and b", ([2, 3], 5), ([-7, 7], 0), ([1738, 2594], 4332), ([0.5, 0.25], 0.75)),
    _case(
        "count_vowels(text)",
        "how many of the letters a, e, i, o and u are in text, in either case",
        (["hearth"], 2),
        ([""], 0),
        (["rhythm"], 0),
        (["An Old Umbrella"], 5),
    ),
    _case(
        "unique(items)",
        "a list of the items without duplicates, in the order of first appearance",
        ([[3, 1, 3, 2, 1]], [3, 1, 2]),
        ([[]], []),
        ([["b", "a", "b"]], ["b", "a"]),
    ),
    _case(
        "is_prime(n)",
        "True if the integer n is prime and False otherwise",
        *(([n], n in (2, 3, 97, 7919)) for n in (0, 1, 2, 3, 4, 25, 91, 97, 7919)),
    ),
]


def _code(reply: Reply, function: str) -> str:
    """The block that defines the function; a reply may add others, with examples."""
    text = text_of(reply)
    blocks = [block for block in _FENCE.findall(text) or [text] if re.search(rf"\b{re.escape(function)}\b", block)]
    if not blocks:
        raise Miss(reply, f"a function {function}", text, "the reply holds no such function")
    return textwrap.dedent(next((block for block in blocks if f"def {function}" in block), blocks[0]))


def _ask(session: Session, spec: Mapping[str, Any], stream: bool, case: Case) -> None:
    reply = session.chat(user(spec["prompt"]), stream)
    code, seconds = _code(reply, spec["function"]), session.options["cpu_seconds"]
    try:
        results = sandbox.call(code, spec["function"], [test["arguments"] for test in spec["tests"]], seconds)
    except sandbox.CodeFailed as failure:
        raise Miss(reply, "code that runs", code, f"the code fails its tests, as {failure}") from None
    for test, result in zip(spec["tests"], results):
        if not values.same(result, test["returns"]):
            shown = f"{spec['function']}({', '.join(map(repr, test['arguments']))})"
            raise Miss(reply, f"{shown} == {test['returns']!r}", repr(result), "the code fails its tests")


def run(session: Session) -> None:
    sandbox.call("ready = bool", "ready", [[]])  # Without a sandbox the gate stops here, and no waiver helps.
    questions = []
    for index, spec in enumerate(chosen(CASES, session.options)):
        ask = partial(_ask, session, spec, index % 2 == 1)
        questions.append(exam.Question(spec["name"], f"{len(spec['tests'])} tests passed", ask, spec not in CASES))
    exam.examine(session, questions)


GATE = Gate(
    "coding",
    run,
    {
        **REQUESTS,
        "select": select(case["name"] for case in CASES),
        **exam.OPTIONS,
        "cpu_seconds": Option("int", "Processor time for one function's tests.", 3, least=1, most=600),
        "cases": own_cases(
            name=CASE_NAME,
            prompt=CASE_PROMPT,
            function=Option("str", "The name of the Python function that the prompt asks for.", required=True),
            tests=Option(
                "list",
                "The calls to make.",
                required=True,
                elements="dict",
                filled=True,
                fields={
                    "arguments": Option("list", "The function's arguments.", required=True, elements="raw"),
                    "returns": Option("raw", "What it must return."),
                },
            ),
        ),
    },
    timeout=600,
    cost="4 short requests, side by side.",
)
