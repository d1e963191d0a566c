"""What compiling costs the example's service, at full size with dummy weights, on one card."""

from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import pytest
from ansible.utils.vars import merge_hash

from tests.gpu.test_stages import example, only_alive, retire

WARM_STARTS = {"patch": 1.1, "new kernels": 1.3}
WEIGHTS = 30 * 10**9  # about those of the real checkpoint, since the plan for standby goes by them
NO_PROBES = {"sglang_service_watchdog_interval": 0}  # the guard would restart an engine that says no words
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


def change(card, service, meanwhile=lambda: None):
    """Its steps, and the seconds from the end of the old release's requests until the new one is ready."""
    with ThreadPoolExecutor() as pool:
        changing = pool.submit(card.want(service).run, "site", **NO_PROBES)
        meanwhile()
        changing.result()
    seen = card.ask("standby", "promotion")
    steps = seen["steps"]
    verbs = [step["title"].split()[0] for step in steps]
    start = verbs.index("Start")
    down = steps[verbs.index("Take") + 1 if "Take" in verbs else start : start + 1]
    return {**seen, "start": steps[start]["seconds"], "down": round(sum(step["seconds"] for step in down), 1)}


def test_outages(card, record, dummy):
    """The warm start differs from the first only in its served name. restart.yml would insist on a readable answer."""
    card.ask("forget_kernels")
    began = card.ask("look")["time"]
    record["first"] = change(card, dummy)
    record["first"]["from_the_build"] = round(card.ask("keep_command") - began, 1)
    record.update(sizes=card.ask("sizes", began), picture=card.ask("first_picture"))
    record["warm"] = change(card, {**dummy, "served_name": "renamed"})
    (card.folder / "mark.patch").write_text(PATCH)
    patched = merge_hash(dummy, {"engine": {"patches": [str(card.folder / "mark.patch")]}})
    record["patch"] = change(card, patched)
    other, alias = merge_hash(patched, {"args": {"kv-cache-dtype": "fp8_e5m2"}}), dummy["aliases"][0]
    record["alone"] = card.ask("samples_alone", alias)
    record["new kernels"] = change(
        card, other, lambda: record.update(beside=card.ask("samples_beside_the_compiler", alias))
    )
    record["warm_starts"] = {name: record[name]["down"] / record["warm"]["start"] for name in WARM_STARTS}
    assert [name for name in ("warm", *WARM_STARTS) if not record[name]["sleeper"]] == [], "It did not stay asleep."
    assert record["picture"][0] <= record["picture"][1] + 1
    alone, beside = record["alone"], record["beside"]
    assert beside, "Nothing was compiled while the old release served."
    assert mean(each["tok_s"] for each in beside) >= 0.9 * mean(each["tok_s"] for each in alone)
    assert max(each["mib"] for each in beside) <= max(each["mib"] for each in alone)
    assert not {name: found for name, found in record["warm_starts"].items() if found > WARM_STARTS[name]}


def test_first_start(card, record, stages, dummy):
    """The first start of `outages`, against the same command with no shield and no kernels."""
    ours = stages["outages"].get("first", {}).get("from_the_build") or pytest.skip("it needs the stage `outages`")
    record.update(ours=ours, own=card.ask("own_cold_start"))
    assert record["ours"] <= record["own"] / 2
