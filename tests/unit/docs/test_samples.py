"""Output that the manual shows. Each sample of a playbook's output is held to a real one by the test that makes it."""

from tests.unit.docs.manual import is_like, sample
from tests.unit.sglang.fit.test_estimate import recipe


def test_the_memory_estimate_is_what_the_code_prints():
    printed = [line.strip() for line in recipe("qwen3.6-27b-mtp")["lines"]]
    assert sample("docs/reference/memory.md").splitlines() == printed


def test_a_sample_may_differ_in_its_ids_but_not_in_its_words():
    shown = "gpu1: chat-a50374f3 crashed after 12 s.\n  What to do: ...\n"
    assert is_like(shown, "one: chat-0a3e6164 crashed after 3 s.\n  What to do: Run again.\n")
    assert not is_like(shown, "one: chat-0a3e6164 ended after 3 s.\n  What to do: Run again.\n")
    assert not is_like(shown, "one: chat-0a3e6164 crashed after about 3 s.\n  What to do: Run again.\n")
    assert not is_like(shown, "one: chat-0a3e6164 crashed after 3 s.\nWhat to do: Run again.\n")
    assert is_like(shown, "  one: chat-0a3e6164 crashed after 3 s.\n    What to do: Run again.\n")
