import pytest

OLD = "adapters: {a: org/a}\nengine: {version: 0.5.11}\n"
CACHED = "adapters: {a: org/a}\ngpus: [0]\ncache: {host_memory_gb: 9, disk_gb: 9}\n"


def test_each_adapter_is_an_alias_and_is_gated(inventory):
    spec = inventory.service(
        """
        aliases: [chat, sql]
        adapters:
          sql: org/sql
          legal: {model: org/legal, revision: v2}
          own: /srv/lora/
        gates: {adapters: {names: [sql]}}
        """
    )
    assert spec["adapters"] == {
        "legal": {"repo": "org/legal", "revision": "v2", "adapter": True},
        "own": {"path": "/srv/lora", "adapter": True},
        "sql": {"repo": "org/sql", "revision": "main", "adapter": True},
    }
    assert (spec["aliases"], spec["args"]["enable-lora"]) == (["chat", "legal", "own", "sql"], True)
    assert spec["gates"]["adapters"]["names"] == ["legal", "own", "sql"]


def test_an_embedding_models_adapters_are_gated_too(inventory):
    gate = inventory.service("kind: embedding\nadapters: {a: org/a}")["gates"]["adapters"]
    assert gate["names"] == ["a"] and not gate["skip"]


def test_no_adapters_is_as_if_the_key_were_absent(inventory):
    plain = inventory.service()
    assert inventory.service("adapters: {}") == inventory.service("adapters: {sql: null}") == plain
    assert "adapters" not in plain["gates"] and "enable-lora" not in plain["args"]


def test_a_service_changes_or_drops_its_recipes_adapters(inventory):
    inventory.write("recipes/mine.yml", "format: 1\nmodel: org/model\nadapters: {a: org/a, b: org/b}\n")
    spec = inventory.service("recipe: mine\nadapters: {a: {revision: v2}, b: null}")
    assert spec["adapters"] == {"a": {"repo": "org/a", "revision": "v2", "adapter": True}}


def test_lora_paths_keeps_its_flags_and_gains_aliases_and_the_gate(inventory):
    keys = "args: {lora-paths: [sql=/a, b=/b, {lora_name: c, lora_path: /c, pinned: true}]}"
    wanted = inventory.wanted(inventory.one(keys))
    (spec,) = wanted["services"]
    assert spec["aliases"] == ["b", "c", "primary", "sql"]
    assert spec["gates"]["adapters"]["names"] == ["b", "c", "sql"]
    assert set(spec["args"]) == {"lora-paths", *inventory.service()["args"]}  # so the release's id stays
    assert any("neither pinned nor verified" in note for note in wanted["notes"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("adapters: [org/a]", "must map names"),
        ("adapters: {a: {}}", "names no adapter"),
        ("adapters: {a: nonsense}", "is not a model"),
        ("adapters: {a=b: org/a}", "Use letters"),
        ("adapters: {primary: org/a}", "leaves the base model none"),
        ("adapters: {org/model: org/a}", "the served name"),
        ("adapters: {a: org/a}\nargs: {lora-paths: [a=/a]}", "another adapter"),
        ("adapters: {a: org/a}\nkind: rerank", "no adapter on /v1/rerank"),
        ("adapters: {a: org/a}\nkind: embedding\ngates: {adapters: {cases: [{name: a}]}}", "are chat prompts"),
        ("args: {lora-paths: {a: /a}}", "SGLang cannot read"),
        (f"{OLD}gpus: [0]\ncache: {{host_memory_gb: 9, disk_gb: 9}}", "disk_gb: 0"),
        (f"{OLD}args: {{enable-lmcache: true}}", "Remove enable-lmcache"),
        (f"{CACHED}engine: {{image: 'lmsysorg/sglang:v0.5.11-cu130'}}", "disk_gb: 0"),
        (f"{CACHED}engine: {{git: /srv/sglang, ref: v0.5.17}}", "disk_gb: 0"),
        (f"{CACHED}engine: {{version: 0.5.23rc1}}", "disk_gb: 0"),
        (f"{OLD}args: {{speculative-algorithm: EAGLE}}", "NGRAM"),
    ],
)
def test_refusals(inventory, keys, said):
    assert said in inventory.refusal(inventory.one(keys))


def test_an_adapter_cannot_take_another_services_alias(inventory):
    text = """
        sglang_services:
          - {name: one, model: org/a, gpus: [0], adapters: {two: org/lora}}
          - {name: two, model: org/b, gpus: [1]}
        """
    assert "two is also an alias" in inventory.refusal(text)
