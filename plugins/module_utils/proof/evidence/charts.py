"""The retrieval map and the speed history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...model.baseline import comparable
from .attempt import Record, cards_of, case_verdict, is_number, items, metrics, model_of, speed_of
from .markup import Html, grid, join, mark, tag

GENERATIONS_SHOWN = 8


def retrieval_map(gate: Record) -> Html:
    cells: dict[tuple[float, float], list[Record]] = {}
    for case in items(gate, "cases"):
        depth, length = metrics(case).get("depth"), metrics(case).get("length")
        if depth is not None and length is not None and is_number(depth) and is_number(length):
            cells.setdefault((depth, length), []).append(case)
    if not cells:
        return Html()
    depths, lengths = (sorted(set(axis)) for axis in zip(*cells))
    rows = [[f"{depth:.0%}", *(_cell(cells.get((depth, length), [])) for length in lengths)] for depth in depths]
    return join(
        [
            tag("h3", "Retrieval by depth and length", f" ({gate['stage']})" if gate.get("stage") else ""),
            grid(["depth", *(f"{length:,.0f} tokens" for length in lengths)], rows, "map"),
        ]
    )


def _cell(cases: list[Record]) -> Html:
    verdicts = [case_verdict(case) for case in cases]
    for verdict, words in (("failed", "missed"), ("limit", "missed"), ("waived", "waived"), ("passed", "found")):
        if verdict in verdicts:
            return mark(verdict, words)
    return mark("soft", "not tried")


def speed_history(service: Record, earlier: Sequence[Record]) -> Html:
    """This attempt beside the last measurement of each generation that served. `earlier` is newest first."""
    now = speed_of(service)
    if not now:
        return Html()
    past: dict[str, Record] = {}
    for attempt in earlier:
        if attempt.get("outcome") in ("committed", "verified") and attempt.get("generation") is not None:
            for each in items(attempt, "services"):
                if each.get("name") == service.get("name") and speed_of(each):
                    past.setdefault(f"generation {attempt['generation']}", each)
    shown = [("this attempt", service), *list(past.items())[:GENERATIONS_SHOWN]]
    fastest = max(speed_of(each)["decode_tok_s"] for _unused, each in shown)
    alike = [each for _unused, each in shown if not _unlike(service, each)]
    best = max(speed_of(each)["decode_tok_s"] for each in alike)
    heads = ["", "decode, tok/s", "against the fastest", "first token, s", "prefill, tok/s", "end to end, s"]
    rows = []
    for label, each in shown:
        speed = speed_of(each)
        rows.append(
            [
                label,
                join([tag("meter", value=speed["decode_tok_s"], max=fastest), f"{speed['decode_tok_s']:,.1f}"]),
                _unlike(service, each) or (_behind(speed["decode_tok_s"], best) if len(alike) > 1 else ""),
                _figure(speed, "ttft_s", ".3f"),
                _figure(speed, "prefill_tok_s", ",.0f"),
                _figure(speed, "e2e_s", ".2f"),
                f"{_figure(speed, 'prompt_tokens', ',.0f')} / {_figure(speed, 'output_tokens', ',.0f')}",
                _figure(speed, "bandwidth_share", ".0%"),
            ]
        )
    note = "" if past else tag("p", "No earlier generation of this service was measured.", class_="soft")
    return join([tag("h3", "Speed"), grid([*heads, "tokens in / out", "of bandwidth limit"], rows), note])


def _unlike(service: Record, before: Record) -> str:
    """Why the two cannot be compared, if they cannot."""
    if _model(service) != _model(before):
        return f"another model (was {model_of(before)})"
    if cards_of(service) != cards_of(before):
        return f"on other cards (was {cards_of(before) or 'CPU'})"
    alike = before is service or comparable(speed_of(service), speed_of(before), "decode_tok_s")
    return "" if alike else "another shape"


def _behind(speed: float, best: float) -> str:
    return f"{1 - speed / best:.1%} slower" if speed < best else "fastest"


def _model(service: Record) -> Any:
    """Public records hold no path, so a model in a folder is known by its served name."""
    return (service.get("checkpoint") or {}).get("repo") or service.get("served_name")


def _figure(speed: Record, key: str, style: str) -> str:
    return format(speed[key], style) if is_number(speed.get(key)) else "-"
