"""Embedding and rerank services, from the inventory to the release's name."""

import pytest

from tests.unit.agent.test_released import release_id


def running(service):
    return [gate for gate, options in service["gates"].items() if not options["skip"]]


def test_the_key_and_the_flag_give_one_service(inventory):
    pasted = inventory.service("args: --is-embedding --mem-fraction-static 0.1")
    assert pasted == inventory.service("kind: embedding\nargs: {mem-fraction-static: 0.1}")
    assert (pasted["kind"], running(pasted)) == ("embedding", ["health", "embedding", "fidelity"])
    assert "kind is embedding" in pasted["gates"]["speed"]["skip"]


def test_a_reranker_keeps_its_flags_and_its_gate_whatever_its_recipe_names(inventory):
    inventory.write("recipes/ours.yml", "format: 1\nmodel: org/m\nkind: rerank\ngates: [health, tool_calls]\n")
    service = inventory.service("recipe: ours")
    assert "is-embedding" not in service["args"] and running(service) == ["health", "rerank", "fidelity"]
    assert "needs generated text" in service["gates"]["tool_calls"]["skip"]
    assert inventory.service("kind: rerank\nargs: {is-embedding: true}")["kind"] == "rerank"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("kind: chat\nargs: {is-embedding: true}", "generates nothing"),
        ("kind: embeddings", "embedding"),
        ("gates: [embedding]", "Set `kind: embedding`"),
        ("kind: embedding\ngates: [rerank]", "Set `kind: rerank`"),
        ("kind: rerank\ngates: {health: {cases: [{name: a, prompt: b, answer: c}]}}", "gates.rerank.cases"),
        ("kind: rerank\ngates: {rerank: {cases: [{name: a, query: b, best: c, others: []}]}}", "others is empty"),
    ],
)
def test_contradictions_are_refused(inventory, keys, said):
    assert said in inventory.refusal(inventory.one(keys))


def test_a_stated_kind_takes_no_share_of_the_cache_unasked(inventory):
    (service,) = inventory.wanted(inventory.one("kind: embedding\ngpus: [0]"), sglang_cache_host_memory_gb=64)[
        "services"
    ]
    assert service["cache"] is None


def test_only_a_kind_that_the_flags_do_not_imply_names_another_release(tmp_path):
    def named(**keys):
        return release_id(tmp_path, name="a", model="org/name", gpus=0, **keys)

    flag = {"is-embedding": True}
    assert named(args=flag) == named(kind="embedding")
    assert named() == named(kind="chat") != named(kind="rerank")
    assert named(args=flag) != named(args=flag, kind="rerank")
