"""HTML in which everything is text unless this module made it."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from typing import Any

from .attempt import printable

STYLE = """
:root { color-scheme: light dark; --ink: #1c2128; --soft: #57606a; --line: #d8dee4; --paper: #fff; --well: #f6f8fa;
  --good: #116329; --good-bg: #dafbe1; --bad: #a40e26; --bad-bg: #ffebe9; --warn: #7d4e00; --warn-bg: #fff8c5; }
@media (prefers-color-scheme: dark) { :root { --ink: #e6edf3; --soft: #9da7b3; --line: #30363d; --paper: #0d1117;
  --well: #161b22; --good: #7ee2a0; --good-bg: #12301d; --bad: #ffa198; --bad-bg: #421517; --warn: #eac54f;
  --warn-bg: #3a2d0a; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin: 0; padding: .7rem 1rem; border-radius: 6px; background: var(--well); }
h2 { font-size: 1.25rem; margin: 2.2rem 0 .6rem; border-bottom: 1px solid var(--line); }
h3 { font-size: 1rem; margin: 1.5rem 0 .4rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid var(--line); }
th, dt, .soft { color: var(--soft); font-weight: 400; }
dl { display: grid; grid-template-columns: fit-content(40%) minmax(0, 1fr); gap: .15rem 1.2rem; margin: .5rem 0; }
dd { margin: 0; white-space: pre-wrap; }
dd, dt, pre, p, li, h2, summary { overflow-wrap: anywhere; }
pre { white-space: pre-wrap; background: var(--well); padding: .6rem .8rem; border-radius: 6px; margin: .3rem 0;
  max-height: 26rem; overflow-y: auto; font-size: 13px; }
details { margin: .4rem 0; } details details, details > dl, details > .scroll { margin-left: 1.1rem; }
summary { cursor: pointer; }
.mark { padding: .05rem .5rem; border-radius: 4px; white-space: nowrap; background: var(--well); }
.map td { padding: 2px; border: 0; vertical-align: middle; }
.map th { border: 0; padding: .35rem .6rem; text-align: center; }
.map .mark { display: block; padding: .35rem .8rem; text-align: center; }
.passed, .committed, .verified { color: var(--good); background: var(--good-bg); }
.failed, .unreachable { color: var(--bad); background: var(--bad-bg); }
.waived, .limit, .advisory, .pending { color: var(--warn); background: var(--warn-bg); }
meter { width: 6rem; margin-right: .4rem; } td:has(meter), td:first-child { white-space: nowrap; }
"""


class Html(str):
    """Markup that is safe as it stands."""


def join(parts: Iterable[Any]) -> Html:
    return Html("".join(part if isinstance(part, Html) else html.escape(printable(part)) for part in parts))


def tag(name: str, *children: Any, **attributes: Any) -> Html:
    """An element. `class_` stands for class, and an attribute that is None is left out."""
    given = {key.rstrip("_"): value for key, value in attributes.items() if value is not None}
    words = "".join(f' {key}="{html.escape(printable(value))}"' for key, value in given.items())
    return Html(f"<{name}{words}>{join(children)}</{name}>")


def mark(verdict: str, words: str | None = None) -> Html:
    return tag("span", words or verdict, class_=f"mark {verdict}")


def grid(heads: Sequence[Any], rows: Iterable[Sequence[Any]], class_: str | None = None) -> Html:
    head = tag("tr", *(tag("th", each, scope="col") for each in heads))
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("div", tag("table", head, *body, class_=class_), class_="scroll")


def facts(pairs: Iterable[tuple[str, Any]]) -> Html:
    """A list of names and values, without the empty ones."""
    return tag("dl", *(join([tag("dt", name), tag("dd", value)]) for name, value in pairs if value not in (None, "")))


def fold(summary: Any, *children: Any, shown: bool = False) -> Html:
    return tag("details", tag("summary", summary), *children, open="" if shown else None)


def document(title: str, *body: Any) -> str:
    """A page that loads nothing and may run nothing."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"{tag('title', title)}<style>{STYLE}</style></head>{tag('body', *body)}</html>\n"
    )
