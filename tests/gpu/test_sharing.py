"""Chat and embeddings on one card. The stages need only `install`, and leave the host idle."""

import pytest
from ansible.utils.vars import merge_hash

from tests.gpu.test_stages import retire
from tests.gpu.test_standby import BRIEF

CHAT, EMBED = "gpu-suite", "gpu-suite-embed"
SHARES = {CHAT: 0.3, EMBED: 0.2}  # two releases of chat fit beside the other
SAME_POOL = 0.03
ENCODER = {"is-embedding": True, "disable-radix-cache": True, "chunked-prefill-size": -1}
OF_CHAT = ("tool-call-parser", "max-total-tokens")


@pytest.fixture(scope="module", autouse=True)
def idle(card):
    retire(card)
    yield
    card.ask("end_callers")
    retire(card)


def services(card, served_name):
    """With no max-total-tokens, so that the shares decide the pools."""
    chat = card.service(served_name=served_name, gpu_share=SHARES[CHAT], cache=False, gates={**BRIEF, "cache": None})
    del chat["args"]["max-total-tokens"]
    embed = {
        **{key: chat[key] for key in ("gpus", "engine", "env", "cache") if key in chat},
        "name": EMBED,
        "model": "sentence-transformers/all-MiniLM-L6-v2",
        "gpu_share": SHARES[EMBED],
        "args": {**{flag: value for flag, value in chat["args"].items() if flag not in OF_CHAT}, **ENCODER},
    }
    return chat, merge_hash(embed, card.embedding)


def figures(seen, key):
    return {name: each[key] for name, each in seen["services"].items()}


def both(card):
    card.want(*services(card, "old")).run("site")
    return card.ask("sharers")


def test_sharing(card, record):
    before = both(card)
    record.update({key: figures(before, key) for key in ("tokens", "fraction")}, card_used=before["card_used"])
    assert sum(SHARES.values()) / 2 < before["card_used"] <= sum(SHARES.values())


def test_sharing_order(card, record):
    """The one that found the card empty, and so needed the least of what was free, now starts second."""
    before = both(card)
    second, first = sorted(SHARES, key=lambda name: figures(before, "fraction")[name] / SHARES[name])
    after = card.ask("start_in_order", [first, second])
    record.update({key: figures(after, key) for key in ("tokens", "fraction")}, first=first)
    assert record["tokens"] == pytest.approx(figures(before, "tokens"), rel=SAME_POOL)
    assert record["fraction"][first] < figures(before, "fraction")[first]


def test_sharing_change(card, record):
    before = both(card)
    card.ask("begin_callers")
    card.want(*services(card, "new")).run("site", allow_downtime=False)
    card.run("rollback", promote_rollback_gates=False)
    requests, after = card.ask("end_callers"), card.ask("sharers")
    record.update(requests=len(requests), failed=sum(not each["right"] for each in requests))
    assert not record["failed"] and {each["model"] for each in requests} == {"old", "new"}
    assert figures(after, "pid")[EMBED] == figures(before, "pid")[EMBED]
    assert figures(after, "tokens") == pytest.approx(figures(before, "tokens"), rel=SAME_POOL)


def test_sharing_restart(card, record):
    before, revived = both(card), card.ask("kill_all")
    card.run("restart", restart_service=EMBED)
    after = card.ask("sharers")
    record.update({key: figures(revived, key) for key in ("tokens", "fraction")})
    assert not set(figures(revived, "pid").values()) & set(figures(before, "pid").values())
    assert [name for name in SHARES if figures(after, "pid")[name] != figures(revived, "pid")[name]] == [EMBED]
    for each in (revived, after):
        assert figures(each, "tokens") == pytest.approx(figures(before, "tokens"), rel=SAME_POOL)
