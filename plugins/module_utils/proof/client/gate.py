"""What defines a gate, and the options that several gates share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ...sglang.routes import ROUTES_OF_GATE
from .options import Option
from .session import Session

STAGES = ("direct", "routed")

CASE_NAME = Option("str", "The case's name in results and waivers.", required=True)
CASE_PROMPT = Option("str", "The user's message.", required=True)
CASE_THINKING = Option("bool", "Turn thinking on or off for this case.")
MODES = Option(
    "list",
    "How each case is asked. It must be right in every mode.",
    ["plain", "streamed"],
    elements="str",
    choices=("plain", "streamed"),
    filled=True,
)
OPTIONAL = Option(
    "bool", "True leaves out the cases on a feature that the server lacks. An inventory's default gates have it."
)
SEED = Option(
    "int", "Fixes what is generated. Without it each run draws a seed, and reports it in its metrics.", least=0
)

REQUESTS = {
    "max_tokens": Option(
        "int", "Room for each reply, reasoning included. At most an eighth of the context is used.", 4096, least=1
    ),
    "stall_timeout": Option("float", "Seconds that a stream may stay silent after its first token.", 60.0, least=0.01),
    "thinking": Option("bool", "Turn thinking on or off in chat requests. Without it the server's default holds."),
    "extra_body": Option("dict", "Fields laid over every request, such as the sampling that a model needs.", {}),
}
# For the APIs that have no chat_template_kwargs.
REQUESTS_WITHOUT_SWITCH = {name: option for name, option in REQUESTS.items() if name != "thinking"}


def select(names: Iterable[str]) -> Option:
    known = tuple(names)
    return Option("list", "The built-in cases to run.", list(known), elements="str", choices=known)


def own_cases(**fields: Option) -> Option:
    return Option("list", "Your own cases, run after the built-in ones.", [], elements="dict", fields=fields)


def chosen(built_in: Iterable[Mapping[str, Any]], options: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The selected built-in cases, then the user's."""
    names = options["select"]
    return [case for case in built_in if names is None or case["name"] in names] + options["cases"]


@dataclass(frozen=True)
class Gate:
    name: str
    run: Callable[[Session], None]
    options: Mapping[str, Option]
    timeout: float
    stages: tuple[str, ...] = STAGES
    check: Callable[[Mapping[str, Any]], None] | None = None  # rules that span options; raises HearthError
    schemas: Callable[[Mapping[str, Any]], Iterable[Mapping[str, Any]]] | None = None  # those of a user's case
    cost: str = ""  # what it sends with its default options

    @property
    def table(self) -> dict[str, Option]:
        """Every option that an inventory may give this gate."""
        routes = ROUTES_OF_GATE.get(self.name, ())
        keep_open = Option(
            "list", "The routes that stay open although the gate is skipped.", [], elements="str", choices=routes
        )
        return {
            "timeout": Option("float", "Seconds for the whole gate.", float(self.timeout), least=0.1, most=604800),
            "blocking": Option("bool", "False makes the gate advisory, so that a failure is only reported.", True),
            "waive": Option("dict", "Failures to accept, as a mapping from a case's name to the reason.", {}),
            "skip": Option("str", "The reason why this gate does not apply."),
            "stages": Option(
                "list", "Where the gate runs.", list(self.stages), elements="str", choices=STAGES, filled=True
            ),
            "alias": Option("str", "The alias that the routed run uses."),
            **({"keep_open": keep_open} if routes else {}),
            **self.options,
        }
