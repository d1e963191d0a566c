"""Schema-constrained output is valid, and right."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ...base.errors import HearthError
from ...sglang import knobs
from ..client import exam, values
from ..client.fault import Fault
from ..client.gate import CASE_NAME, CASE_PROMPT, CASE_THINKING, MODES, REQUESTS, Gate, chosen, own_cases, select
from ..client.options import Option
from ..client.reply import Miss
from ..client.session import Case, Session, thinking_fields, user
from ..client.values import record

_UNCONSTRAINED = f"response_format is not enforced: check {knobs.SCHEMAS}"
_PERSON = record(name="string", age="integer")

# Most prompts do not say "JSON", so a server that ignores response_format answers them in prose.
CASES: list[dict[str, Any]] = [
    {
        "name": "flat",
        "prompt": "Maria is 34 years old. Give her name and her age.",
        "schema": _PERSON,
        "value": {"name": "Maria", "age": 34},
    },
    {
        "name": "nested",
        "prompt": 'An event titled "Launch" is in Berlin on floor 4, with the guests Ann and Bob. '
        "Give its title, its guests, and its place with city and floor.",
        "schema": record(
            title="string",
            guests={"type": "array", "items": {"type": "string"}},
            place=record(city="string", floor="integer"),
        ),
        "value": {"title": "Launch", "guests": ["Ann", "Bob"], "place": {"city": "Berlin", "floor": 4}},
    },
    {
        "name": "scalars",
        "prompt": "An order costs 12.5 euros, paid is false, and its coupon is null. Give price, paid and coupon.",
        "schema": record(price="number", paid="boolean", coupon={"type": ["integer", "null"]}),
        "value": {"price": 12.5, "paid": False, "coupon": None},
    },
    {
        "name": "enum",
        "prompt": "Is the sentiment of this review positive or negative? I love this kettle.",
        "schema": record(sentiment={"type": "string", "enum": ["positive", "negative"]}),
        "value": {"sentiment": "positive"},
    },
    {
        "name": "json-object",
        "prompt": 'Omar is 52 years old. Reply in JSON with exactly the keys "name" and "age".',
        "schema": _PERSON,
        "value": {"name": "Omar", "age": 52},
        "response_format": {"type": "json_object"},
    },
    {
        "name": "thinking-on",
        "prompt": "Ren\u00e9e is 29 years old. Give her name and her age.",
        "schema": _PERSON,
        "value": {"name": "Ren\u00e9e", "age": 29},
        "thinking": True,
    },
]


def _ask(session: Session, spec: Mapping[str, Any], stream: bool) -> None:
    form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": spec["schema"]}}
    fields = {"response_format": spec.get("response_format", form), **thinking_fields(spec.get("thinking"))}
    reply = session.chat(user(spec["prompt"]), stream, **fields)
    text, advice = reply.content, _UNCONSTRAINED + (f" and {knobs.REASONING}" if reply.reasoning else "")
    try:
        value = values.parse(text)
    except ValueError as error:
        raise Fault(spec["value"], text, f"the reply is not JSON ({error}); {advice}") from None
    flaw = values.violation(value, spec["schema"])
    if flaw and "response_format" in spec and isinstance(value, dict):  # the server was not given the schema
        raise Miss(reply, spec["value"], text, f"the object has other keys or types than were asked for ({flaw})")
    if flaw:
        raise Fault(spec["value"], text, f"the reply breaks the schema ({flaw}); {advice}")
    if not values.same(value, spec["value"]):
        raise Miss(reply, spec["value"], text, "valid JSON with wrong values")


def _in_each_mode(session: Session, spec: Mapping[str, Any], case: Case) -> None:
    with session.optional_switch(spec.get("thinking") if spec in CASES else None):
        session.in_each_mode(case, partial(_ask, session, spec))


def run(session: Session) -> None:
    questions = []
    for spec in chosen(CASES, session.options):
        ask = partial(_in_each_mode, session, spec)
        questions.append(exam.Question(spec["name"], spec["value"], ask, spec not in CASES))
    exam.examine(session, questions)


def _check(options: Mapping[str, Any]) -> None:
    for spec in options["cases"]:
        flaw = values.violation(spec["value"], spec["schema"])
        if flaw:
            raise HearthError(f"Gate json, case {spec['name']}: value breaks the case's own schema: {flaw}.")


GATE = Gate(
    "json",
    run,
    {
        **REQUESTS,
        "select": select(case["name"] for case in CASES),
        "modes": MODES,
        **exam.OPTIONS,
        "cases": own_cases(
            name=CASE_NAME,
            prompt=CASE_PROMPT,
            schema=Option("dict", "The JSON Schema that constrains the reply.", required=True),
            value=Option("raw", "The exact value that must come.", required=True),
            thinking=CASE_THINKING,
        ),
    },
    timeout=600,
    cost="12 short requests, side by side.",
    check=_check,
    schemas=lambda case: [case["schema"]],
)
