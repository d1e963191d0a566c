"""What the collection and the double take to be SGLang's words, against the source in the published wheels."""

import ast
import re
from functools import cache

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.traits import LINES

from tests.doubles.engine_double import words
from tests.integration.build.support import READ_VERSIONS, stem, wheel


@cache
def sources(version):
    with wheel(version) as archive:
        names = [name for name in archive.namelist() if name.startswith("sglang/srt/") and name.endswith(".py")]
        return sorted((archive.read(name).decode() for name in names), key=len)


@cache
def texts(source):
    """Each string of a file, with a number in each of its holes. Comments and docstrings are never printed."""
    found, pending = [], [ast.parse(source)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr):
            found.append("".join(part.value if isinstance(part, ast.Constant) else "1.00" for part in node.values))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.append(re.sub(r"%[.\d]*[fs]", "1.00", node.value).replace("%d", "1"))
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            pending += ast.iter_child_nodes(node)
    return found


def can_print(version, pattern):
    """Only files that have the start of the pattern's longest plain part are parsed."""
    start = stem(pattern)[:24].removesuffix("=")  # f"{name=}" has no such sign in its text
    return any(re.search(pattern, text) for source in sources(version) if start in source for text in texts(source))


@pytest.mark.parametrize("version", READ_VERSIONS)
def test_each_pattern_is_found_in_the_versions_that_its_range_claims_and_in_no_other(version):
    own = [line for line in LINES if line.program == "SGLang"]
    wrong = [line.pattern for line in own if can_print(version, line.pattern) != line.versions.include(version)]
    assert own and wrong == []


def test_words_that_sglang_does_not_print_are_noticed():
    assert not can_print("0.5.23", r"Init torch distributed begin")
    assert not can_print("0.5.11", r"FlashInfer autotune\.$")  # which is in a docstring


def test_the_double_prints_sglangs_words():
    templates = [text for name, text in vars(words).items() if name.isupper() and name != "VERSION"]
    patterns = ["^" + ".+".join(re.sub(r"([.()])", r"\\\1", part) for part in text.split("{}")) for text in templates]
    assert patterns and [pattern for pattern in patterns if not can_print(words.VERSION, pattern)] == []
