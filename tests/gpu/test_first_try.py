"""A real model that thinks and calls tools, with nothing but its name and a card. It leaves the host idle."""

import json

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


def judge_as_a_caller(card, alias, record):
    def asking(question, **more):
        messages = [{"role": "user", "content": question}]
        return {"model": alias, "messages": messages, "temperature": 0, "max_tokens": 4096, **more}

    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    weather = {"name": "get_weather", "description": "Get the current weather in a city", "parameters": city}
    capital = "What is the capital of France?"
    requests = {
        "thinking": asking(capital),
        "plain": asking(capital, extra_body={"chat_template_kwargs": {"enable_thinking": False}}),
        "call": asking("What is the weather in Paris now?", tools=[{"type": "function", "function": weather}]),
    }
    seen = card.ask("as_a_caller", requests)
    record["caller"] = seen
    record["parsers"] = {flag: seen["args"].get(flag) for flag in ("tool-call-parser", "reasoning-parser")}
    thinking, plain, calling = (seen["replies"][name] for name in requests)
    assert all(record["parsers"].values())
    assert thinking.get("reasoning_content") and "Paris" in thinking["content"] and "think>" not in thinking["content"]
    assert "Paris" in plain["content"] and not plain.get("reasoning_content")
    (call,) = calling["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("get_weather", {"city": "Paris"})


def test_first_try(card, record):
    retire(card)
    suite = card.service()
    service = {"name": suite["name"], "model": card.model(MODEL), "gpus": suite["gpus"]}
    try:
        card.want(service).run("site")
        record["evidence"] = card.ask("evidence", "promotion")
        assert record["evidence"]["outcome"] == "committed"
        judge_as_a_caller(card, service["name"], record)
        judge_the_gates(record)
    finally:
        retire(card)
