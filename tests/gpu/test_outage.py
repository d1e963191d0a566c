"""What a new build costs the callers of the example's service, at full size with dummy weights, on one card."""

import pytest
from ansible.utils.vars import merge_hash

from tests.gpu.test_stages import example, only_alive, retire

WARM_STARTS = 1.1
WEIGHTS = 30 * 10**9  # about those of the real checkpoint, since the plan for standby goes by them
PATCH = '--- /dev/null\n+++ b/python/sglang/gpu_suite.py\n@@ -0,0 +1 @@\n+"""Nothing imports this."""\n'


@pytest.fixture
def dummy(card):
    small_files, service = example(card)
    del service["aliases"][1:]  # each further one would have to give a readable answer
    retire(card)
    model = card.ask("make_hollow", small_files, WEIGHTS)
    yield only_alive({**service, "model": model, "args": {"load-format": "dummy"}})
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
