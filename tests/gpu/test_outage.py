"""What a new build costs the callers of the example's service, at full size with dummy weights, on one card."""

import pytest
from ansible.utils.vars import merge_hash
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import GATES

from tests.gpu.test_stages import example, retire

WARM_STARTS = 1.1
WEIGHTS = 30 * 10**9  # about those of the real checkpoint, since the plan for standby goes by them
NOISE = "Dummy weights give no answer that means anything."
PATCH = '--- /dev/null\n+++ b/python/sglang/gpu_suite.py\n@@ -0,0 +1 @@\n+"""Nothing imports this."""\n'


@pytest.fixture
def dummy(card):
    small_files, service = example(card)
    gates = {name: {"skip": NOISE} for name in GATES}
    waived = dict.fromkeys(("known-answer", "known-answer-streamed", "burst"), NOISE)
    gates["health"] = {"select": [], "max_tokens": 16, "waive": waived}
    del service["aliases"][1:]  # each further one would have to give a readable answer
    retire(card)
    model = card.ask("make_hollow", small_files, WEIGHTS)
    yield {**service, "model": model, "args": {"load-format": "dummy"}, "gates": gates}
    retire(card)
    card.ask("remove_hollow")


def down(card, service):
    """The seconds of a change's steps, from the end of the old release's requests until the new one is ready."""
    card.want(service).run("site")
    steps = card.ask("standby", "promotion")["steps"]
    verbs = [step["title"].split()[0] for step in steps]
    return steps, [step["seconds"] for step in steps[verbs.index("Take") + 1 : verbs.index("Start") + 1]]


def test_patch_outage(card, record, dummy):
    """The warm start differs from the first only in its served name. restart.yml would insist on a readable answer."""
    card.want(dummy).run("site")
    record["renamed"], (*_, warm_start) = down(card, {**dummy, "served_name": "renamed"})
    (card.folder / "mark.patch").write_text(PATCH)
    record["patched"], outage = down(
        card, merge_hash(dummy, {"engine": {"patches": [str(card.folder / "mark.patch")]}})
    )
    record.update(warm_start=warm_start, outage=round(sum(outage), 1))
    assert record["outage"] <= WARM_STARTS * warm_start
