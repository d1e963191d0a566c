"""Reading the manual's pages."""

import re
from typing import NamedTuple

from tools.checkout import ROOT

SHORT = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/guides/*.md"))]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
# What a sample of output shows, and what a real run may have in its place.
VARYING = {
    r"\.\.\.": r".*",
    r"\bgpu\d(?:, gpu\d)+": r"\S+(?:, \S+)+",
    r"\bhearth\.sglang\.\w+ -i \S+": r"\S+ -i \S+",
    r"\b(?:gpu\d(?:,gpu\d)*|llm\.primary|\d{8}T\w+-\w+|[0-9a-f]{8}|\d+)\b": r"\S+",
}


class Example(NamedTuple):
    place: str
    text: str


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return FENCED.sub("", page.read_text())


def examples(*languages, pages=MANUAL):
    found = []
    for page in pages:
        text = page.read_text()
        for block in FENCED.finditer(text):
            if block[1] in languages:
                line = text.count("\n", 0, block.start()) + 1
                found.append(Example(f"{name(page)}:{line}", block[2]))
    return found


def source():
    """The text of all that the collection runs."""
    files = [path for folder in ("plugins", "playbooks", "roles") for path in (ROOT / folder).rglob("*")]
    return {path: path.read_text() for path in files if path.is_file() and path.suffix not in (".pyc", ".md")}


def sample(page):
    """The first output that a page shows."""
    return examples("", "text", pages=[ROOT / page])[0].text


def is_like(shown, output):
    """Whether the output has these lines, apart from what is VARYING. They may be indented as a whole."""
    tokens = re.finditer("|".join(f"({each})" for each in VARYING) + "|.", shown, re.DOTALL)
    instead = list(VARYING.values())
    pattern = "".join(instead[token.lastindex - 1] if token.lastindex else re.escape(token[0]) for token in tokens)
    return re.search("( *)" + r"\1".join(pattern.splitlines(keepends=True)), output) is not None
