"""Reading the manual's pages."""

import re
from typing import NamedTuple

from tools.checkout import ROOT

SHORT = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/guides/*.md"))]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
# In a sample of output: `...`, hosts, an alias, a playbook with its inventory, a change, a release, and numbers.
VARYING = re.compile(
    r"\.\.\.|\b(?:gpu\d(?:, ?gpu\d)*|llm\.primary|hearth\.sglang\.\w+ -i \S+|\d{8}T\w+-\w+|[0-9a-f]{8}|\d+)\b"
)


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
    """Whether the output has these lines, however indented, with anything in the place of what is VARYING."""
    lines = (".*".join(map(re.escape, VARYING.split(line.strip()))) for line in shown.splitlines())
    return re.search("\n *".join(lines), output) is not None
