"""A real model that thinks and calls tools, with nothing but its name and a card. It leaves the host idle."""

from tests.gpu.test_stages import retire

MODEL = "HuggingFaceTB/SmolLM3-3B"
MOST_GATE_SECONDS = 120
MUST_PASS = ("health", "tool_calls", "json", "responses", "messages", "completions", "retrieval", "speed")


def judge_the_gates(record):
    (service,) = record["evidence"]["services"]
    results = {f"{each['gate']} {each['stage']}": each for each in service["gates"]}
    record["gate_seconds"] = {name: each.get("seconds", 0) for name, each in results.items()}
    record["limits"] = {
        name: [case["name"] for case in each["cases"] if case.get("limit")] for name, each in results.items()
    }
    assert {gate: results[f"{gate} direct"]["status"] for gate in MUST_PASS} == dict.fromkeys(MUST_PASS, "passed")
    assert results["retrieval direct"]["metrics"]["longest_tokens"] > 55000  # of a context of 65,536
    assert sum(record["gate_seconds"].values()) < MOST_GATE_SECONDS


def test_first_try(card, record):
    retire(card)
    suite = card.service()
    service = {"name": suite["name"], "model": MODEL, "gpus": suite["gpus"], **card.first_try}
    try:
        card.want(service).run("site")
        record["evidence"] = card.ask("evidence", "promotion")
        assert record["evidence"]["outcome"] == "committed"
        judge_the_gates(record)
    finally:
        retire(card)
