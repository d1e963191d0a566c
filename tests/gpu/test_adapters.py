"""LoRA adapters on one card. The stage needs only `install`, and leaves the host idle."""

import pytest

from tests.gpu.test_stages import retire
from tests.gpu.test_standby import BRIEF

STORY = "Write a short story about a lighthouse."
GREEDY = {"temperature": 0, "max_tokens": 96}


@pytest.fixture
def folders(card):
    retire(card)
    yield card.ask("make_adapters", card.service()["model"])
    retire(card)
    card.ask("remove_adapters")


def stories(card, alias):
    """By each route on which SGLang applies an adapter."""

    def ask(path, **body):
        status, reply = card.ask("through_router", path, {"model": alias, **GREEDY, **body})
        assert status == 200, reply
        return reply

    messages = [{"role": "user", "content": STORY}]
    return {
        "chat": ask("/v1/chat/completions", messages=messages)["choices"][0]["message"]["content"],
        "completions": ask("/v1/completions", prompt="Once upon a time,")["choices"][0]["text"],
        "messages": ask("/v1/messages", messages=messages)["content"][0]["text"],
    }


def test_adapters(card, folders, record):
    """An adapter of zeros shows that what the gate sees in the other is not the card's own noise."""

    def with_adapter(name):
        return card.want(card.service(adapters={"lora": folders[name]}, cache=False, gates={**BRIEF, "cache": None}))

    with_adapter("tuned").run("site")
    base, adapted = stories(card, "gpu-suite"), stories(card, "lora")
    record["differs"] = differs = {route: base[route] != adapted[route] for route in base}
    assert all(differs.values()) and all(adapted.values()), (base, adapted)
    status, reply = card.ask("through_router", "/v1/responses", {"model": "lora", "input": STORY})
    assert (status, reply["error"]["code"]) == (400, "adapter_not_supported")

    refused = with_adapter("idle").refused("site")
    assert refused.says("failed its direct adapters gate") and refused.says("the adapter changes nothing")
    record["zeros_refused"] = True
    with_adapter("tuned").run("verify")
