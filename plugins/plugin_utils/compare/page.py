"""A comparison as one page that loads nothing and runs nothing."""

from __future__ import annotations

import math

from ...module_utils.proof.evidence.markup import Html, document, fold, grid, join, mark, tag
from . import table
from .verdict import Record

WIDTH, HEIGHT, LEFT, TOP, RIGHT, BOTTOM = 900, 440, 76, 16, 24, 52
COLOURS = ("#3b82d6", "#e07b00", "#1a9e77", "#d1459a", "#8c6fe0", "#a8922a", "#e0504a", "#2aa6b8")
DASHES = (None, "7 4", "2 4")
STYLE = Html(
    "body { max-width: 76rem; } td { white-space: nowrap; } td:first-child { white-space: normal; }"
    "svg.plot { width: 100%; max-width: 60rem; }"
    "svg text { fill: var(--soft); font-size: 13px; } .key { margin-right: 1.4rem; display: inline-block; }"
)


def page(record: Record) -> str:
    verdict, *more = table.winner(record)
    rows = [[*row[:-1], _verdict(row[-1])] for row in table.rows(record)]
    return document(
        f"Comparison of {record['service']}",
        tag("style", STYLE),
        tag("h1", verdict, class_="passed" if record["best"] else "failed"),
        *(tag("p", line) for line in more),
        tag("p", f"{record['service']} on {record['host']}, run {record['run']}. {table.shape(record)}", class_="soft"),
        _plot(record),
        tag("h2", "Figures"),
        grid(table.HEADS, rows),
        tag("p", table.LEGEND, class_="soft"),
        *(
            [tag("h2", "The winner"), tag("p", table.adoption(record)), tag("pre", record["adopt"])]
            if record["adopt"]
            else []
        ),
        tag("h2", "The variants"),
        *(_details(name, variant) for name, variant in record["variants"].items()),
    )


def _verdict(words: str) -> Html:
    return mark({"BEST": "passed", "FAILED": "failed"}.get(words, "advisory"), words) if words else Html()


def _details(name: str, variant: Record) -> Html:
    cards = ", ".join(f"GPU {index} ({model})" for index, model in zip(variant["gpus"], variant["cards"]))
    gates = ", ".join(f"{each['gate']} {each['status'].replace('_', ' ')}" for each in variant["gates"])
    remarks = [f"On {cards or 'the CPU'}. Gates: {gates or 'none ran'}.", *table.remarks(variant)]
    log = fold("The end of its log", tag("pre", "\n".join(variant["log"]))) if variant["log"] else ""
    return join([tag("h3", name), tag("ul", *(tag("li", text) for text in remarks)), log])


def _ticks(largest: float) -> list[float]:
    """Round numbers from 0 to beyond the largest value."""
    power = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= largest)
    return [step * number for number in range(math.floor(largest * 1.03 / step) + 2)]


def _plot(record: Record) -> Html:
    curves = {name: [it for it in each["levels"] if it["caller_tok_s"]] for name, each in record["variants"].items()}
    curves = {name: levels for name, levels in curves.items() if levels}
    if not curves:
        return Html()
    points = [level for levels in curves.values() for level in levels]
    across = _ticks(max(each["caller_tok_s"] for each in points))
    up = _ticks(max(each["output_tok_s"] + each["margin_tok_s"] for each in points))

    def x(value: float) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * value / across[-1], 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - (HEIGHT - BOTTOM - TOP) * max(value, 0) / up[-1], 1)

    parts, keys = [], []
    for value in across:
        parts.append(tag("line", x1=x(value), x2=x(value), y1=y(0), y2=TOP, stroke="var(--line)"))
        parts.append(_text(f"{value:,g}", x(value), y(0) + 18, "middle"))
    for value in up:
        parts.append(tag("line", x1=LEFT, x2=x(across[-1]), y1=y(value), y2=y(value), stroke="var(--line)"))
        parts.append(_text(f"{value:,g}", LEFT - 8, y(value) + 4, "end"))
    parts.append(_text("tokens a second for each caller", (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 8, "middle"))
    parts.append(tag("g", _text("tokens a second in all", -y(up[-1] / 2), 14, "middle"), transform="rotate(-90)"))
    for number, (name, levels) in enumerate(curves.items()):
        colour, dashes = COLOURS[number % len(COLOURS)], DASHES[number // len(COLOURS) % len(DASHES)]
        pen = {"stroke": colour, "stroke-width": 3 if name == record["best"] else 1.5}
        line = {**pen, "stroke-dasharray": dashes}
        path = " ".join(f"{x(each['caller_tok_s'])},{y(each['output_tok_s'])}" for each in levels)
        parts.append(tag("polyline", points=path, fill="none", **line))
        keys.append(
            tag("span", tag("svg", tag("line", x2=26, y1=6, y2=6, **line), width=32, height=10), name, class_="key")
        )
        for each in levels:
            at, total, margin = x(each["caller_tok_s"]), each["output_tok_s"], each["margin_tok_s"]
            tip = tag("title", f"{name}, {each['concurrency']} at once: {total:,.0f} tok/s")
            parts.append(tag("line", x1=at, x2=at, y1=y(total - margin), y2=y(total + margin), stroke=colour))
            parts.append(
                tag("circle", tip, cx=at, cy=y(total), r=5, fill="var(--paper)" if each["misses"] else colour, **pen)
            )
            parts.append(_text(each["concurrency"], at + 9, y(total) - 6, "start"))
    label = "Throughput against speed for each caller"
    note = "Up and to the right is better. A point's number is its callers, and its bar is its margin. "
    note += "A hollow one has errors or misses a limit."
    drawing = tag("svg", *parts, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", class_="plot", **{"aria-label": label})
    return join([tag("h2", label), tag("p", *keys), drawing, tag("p", note, class_="soft")])


def _text(words: object, x: float, y: float, anchor: str) -> Html:
    return tag("text", words, x=x, y=y, **{"text-anchor": anchor})
