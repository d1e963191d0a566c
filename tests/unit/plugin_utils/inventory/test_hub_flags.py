"""An engine runs offline, so no flag may leave it a repository to fetch."""

import pytest


@pytest.mark.parametrize(
    "flag",
    [
        "tokenizer-path: org/other",
        "speculative-token-map: org/maps/hot.pt",
        "uno-lora-path: org/draft",
        "lora-paths: [a=/a, b=org/b]",
        "lora-paths: [{lora_name: c, lora_path: org/c}]",
    ],
)
def test_a_flag_that_names_a_repository_is_refused_and_a_path_is_not(inventory, flag):
    assert f"args.{flag.partition(':')[0]}: It names something on the hub" in inventory.refusal(
        inventory.one(f"args: {{{flag}}}")
    )
    assert inventory.service(f"args: {{{flag.replace('org/', '/srv/')}}}")


def test_the_model_s_own_tokenizer_needs_no_flag(inventory):
    assert inventory.service("args: {tokenizer-path: org/model}") == inventory.service()


def test_an_engine_that_its_user_has_put_online_may_fetch(inventory):
    service = inventory.service("args: {tokenizer-path: org/other}\nenv: {HF_HUB_OFFLINE: 0}")
    assert service["args"]["tokenizer-path"] == "org/other"
