"""The manual is short, and whatever points into it or out of it arrives."""

import ast
import fnmatch
import re

import pytest
import yaml

from tests.unit.docs.manual import MANUAL, SHORT, name, prose, source
from tools.checkout import ROOT

PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("roles/*/README.md"))]
NOT_SHIPPED = yaml.safe_load((ROOT / "galaxy.yml").read_text())["build_ignore"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r'(?:\]\(|src=")([^)"]+)', re.sub(r"`[^`]*`", "", prose(page)))
    return [link for link in found if not link.startswith(("http://", "https://"))]


def arrives(link, folder, page=None):
    """Also in an installed collection, which lacks the tests and the tools."""
    path, _, anchor = link.partition("#")
    target = (folder / path).resolve() if path else page
    if not target.exists() or any(fnmatch.fnmatch(name(target).split("/")[0], each) for each in NOT_SHIPPED):
        return False
    return not anchor or anchor in anchors(target)


def test_a_link_to_a_missing_page_or_heading_or_into_the_tests_does_not_arrive():
    assert arrives("README.md#manual", ROOT)
    assert not any(arrives(link, ROOT) for link in ("docs/none.md", "README.md#none", "tests/apt-packages.txt"))


def test_start_and_guides_have_at_most_16000_words():
    assert sum(len(page.read_text().split()) for page in SHORT) <= 16000


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_arrives(page):
    assert [link for link in links(page) if not arrives(link, page.parent, page)] == []


def test_every_page_is_listed():
    tables = [ROOT / "README.md", ROOT / "docs/reference/README.md", ROOT / "docs/develop/contributing.md"]
    listed = {(page.parent / link.partition("#")[0]).resolve() for page in tables for link in links(page)}
    assert [name(page) for page in MANUAL if page not in {*listed, *tables}] == []


def test_every_page_that_a_message_or_a_comment_names_is_there():
    texts = list(source().values())
    for pattern in (
        "Makefile",
        "tools/*.*",
        "tests/gpu/*.*",
        "tests/hardware/*",
        "recipes/*.yml",
        "inventories/**/*.yml",
    ):
        texts += [path.read_text() for path in ROOT.glob(pattern)]
    pointers = {pointer for text in texts for pointer in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", text)}
    assert pointers and [pointer for pointer in pointers if not arrives(pointer, ROOT)] == []


def test_each_message_that_troubleshooting_quotes_is_one_that_the_code_has():
    texts = []
    for path, text in source().items():
        if path.suffix == ".py":
            texts += [str(node.value) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
    spoken, quoted = "\n".join(texts), []
    for table in prose(ROOT / "docs/guides/troubleshooting.md").split("\n\n"):
        if table.startswith("| the message says"):
            for row in table.splitlines():
                quoted += re.findall(r'"([^"]+)"', row.split("|")[1])
    assert quoted and [message for message in quoted if message not in spoken] == []
