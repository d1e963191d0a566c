"""A root is checked and tidied only for the names in machine/roots.py, so those must be all that the source writes."""

import re

from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import roots

from tools.checkout import ROOT


def test_every_name_under_the_three_roots_is_known():
    source = "".join(path.read_text() for path in (ROOT / "plugins/module_utils").rglob("*.py"))
    written = set(re.findall(r'(?:layout|self)\.(state|opt|cache) / "([^"/]+)', source))
    named = {(root, name) for table in (roots.EXCLUSIVE, roots.SHARED) for root in table for name in table[root]}
    assert written == named
