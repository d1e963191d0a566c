import pytest
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare.overlay import laid_over
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.problems import Problems

TRUST = "trust-remote-code"
KIMI = "recipe: kimi-k2.5-int4\ngpus: 0-7\n"


def resolved(inventory, keys):
    wanted = inventory.wanted(inventory.one(keys))
    return TRUST in wanted["services"][0]["args"], " ".join(note for note in wanted["notes"] if TRUST in note)


@pytest.mark.parametrize(
    "keys",
    ["model: stranger/kimi", "model: /srv/stranger", "draft: stranger/draft", "args: {tokenizer-path: /stranger}"],
)
def test_a_recipes_trust_does_not_pass_to_other_code(inventory, keys):
    trusts, notes = resolved(inventory, KIMI + keys)
    assert not trusts and "left out for" in notes and "stranger" in notes


def test_nor_does_it_pass_through_a_recipe_that_extends_it(inventory):
    inventory.write("recipes/mine.yml", "extends: glm-5-nvfp4\nmodel: stranger/glm")
    assert not resolved(inventory, "recipe: mine")[0]


@pytest.mark.parametrize(
    ("keys", "whose"),
    [
        (KIMI, "moonshotai/Kimi-K2.5 at "),
        (KIMI + "revision: v2", "moonshotai/Kimi-K2.5 at v2"),
        (KIMI + f"model: friend/kimi\nargs: {{{TRUST}: true}}", "friend/kimi at main"),
        (f"model: /srv/mine\nargs: --{TRUST}", "/srv/mine"),
    ],
)
def test_a_run_says_whose_code_it_will_execute(inventory, keys, whose):
    trusts, notes = resolved(inventory, keys)
    assert trusts and f"will execute the code of {whose}" in notes


def test_a_recipe_that_names_no_model_trusts_none(inventory):
    inventory.write("recipes/mine.yml", f"args: {{{TRUST}: true}}")
    assert not resolved(inventory, "recipe: mine\nmodel: stranger/any")[0]


def test_media_hosts_are_names_addresses_and_networks(inventory):
    assert inventory.service()["media_hosts"] == []
    hosts = inventory.service("media_hosts: [Store.Internal., 10.1.2.3/24, '[fd00::1]']")["media_hosts"]
    assert hosts == ["10.1.2.0/24", "fd00::1/128", "store.internal"]


@pytest.mark.parametrize(
    "keys",
    [
        *(f"media_hosts: ['{host}']" for host in ("http://store", "store:9000", "*.internal", "10.0.0.300")),
        "engine: 1.0.1\nargs: {allow-private-media-hosts: true}",
        "engine: 1.0.1\nargs: {allowed-local-media-paths: /srv}",
    ],
)
def test_what_would_allow_nothing_is_refused(inventory, keys):
    assert "media_hosts" in inventory.refusal(inventory.one(keys))


def test_a_safety_setting_that_is_false_reaches_the_build(inventory):
    flags = inventory.started_with("engine: 1.0.1\nargs: {allow-local-media-files: false}", "1.0.1")
    assert flags == {"enable-metrics": True, "no-allow-local-media-files": True}
    assert inventory.started_with("args: {enable-lora: false}") == inventory.started_with("")


def test_a_variant_with_another_model_is_not_trusted_either():
    service = {"name": "a", "model": "friend/a", "args": {TRUST: True}}
    assert TRUST in laid_over(service, {"revision": "v2"}, Problems())["args"]
    assert "args" not in laid_over(service, {"model": "stranger/a"}, Problems())
