"""A comparison of real variants, and its load against SGLang's own benchmark. It needs only `install`."""

import json
import random

import pytest

from tests.gpu.test_stages import retire

CONCURRENCY = [1, 8, 64]
AGREEMENT = 0.05
# Two measurements can agree only while the card sets the pace. Without graphs, or with a chunk for each token of so
# fast a model, the host's processor does. 64 callers still get as many chunks a second as from a large model.
ARGS = {"cuda-graph-max-bs-decode": 64, "stream-interval": 8, "max-total-tokens": 131072}
VARIANTS = {
    "no-overlap": {"args": {"disable-overlap-schedule": True}},
    "half-the-batch": {"args": {"max-running-requests": 32}},
    "wrong": {"args": {"load-format": "dummy"}},
}
WORDS = ["river", "market", "school", "bridge", "garden", "station", "forest", "church", "harbor", "field"]


def request(number):
    """Both loads get these. No two share a prefix, and 64 of them fit in the suite's KV pool."""
    text = f"{number} {' '.join(random.Random(number).choices(WORDS, k=200))}. Write a long essay on bread."
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 256, "ignore_eos": True}


@pytest.fixture
def idle(card):
    retire(card)
    yield card
    retire(card)


def test_compare(idle, record):
    service, bodies = idle.service(cache=False, standby=True, args=ARGS), [request(number) for number in range(384)]
    service["gates"] = {name: service["gates"][name] for name in ("health", "tool_calls", "retrieval")}
    service["gates"]["speed"] = {"skip": "The comparison measures it."}
    idle.want(service).run("site")
    record["benchmark"] = theirs = idle.ask("benchmark", bodies, CONCURRENCY)
    before, prompts = idle.ask("look"), idle.folder / "prompts.jsonl"
    prompts.write_text("".join(json.dumps(body) + "\n" for body in bodies))
    load = {"compare_prompts": str(prompts), "compare_requests": 2, "compare_repeats": 2}
    idle.run("compare", compare_variants=VARIANTS, compare_concurrency=CONCURRENCY, compare_resume=False, **load)

    found, after = json.loads(max(idle.folder.glob("evidence/*/compare.json")).read_text()), idle.ask("look")
    variants = found["variants"]
    record["best"] = found["best"]
    record["variants"] = {
        name: {key: it[key] for key in ("status", "start_s", "levels")} for name, it in variants.items()
    }
    record["ours_over_theirs"] = ratios = {
        f"{name} at {level['concurrency']}": round(level[name] / theirs[str(level["concurrency"])][name], 3)
        for level in variants["live"]["levels"]
        for name in ("output_tok_s", "caller_tok_s")
    }
    assert after["generation"] == before["generation"] and after["engines"] == before["engines"]  # it only slept
    assert "Paris" in after["answer"]
    assert [each["status"] for each in variants.values()] == ["passed", "passed", "passed", "failed"]
    assert "gate" in variants["wrong"]["cause"] and found["best"] not in (None, "wrong")
    busiest = {name: variants[name]["levels"][-1]["output_tok_s"] for name in ("live", "half-the-batch")}
    assert busiest["half-the-batch"] < busiest["live"]
    assert all(0 < level["bandwidth_share"] < 1 for level in variants["live"]["levels"])
    assert all(abs(ratios[f"output_tok_s at {callers}"] - 1) <= AGREEMENT for callers in CONCURRENCY), ratios
