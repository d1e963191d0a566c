"""A secret reaches the host in the service's `secrets`, and is nowhere else in what the inventory yields."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret, VaultSecretsContext
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare.variants import field_of
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.describe import describe
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.problems import Problems

EXTRA = "hicache-storage-backend-extra-config"


@pytest.mark.parametrize(
    "keys",
    [
        "env: {AWS_SESSION_TOKEN: hunter2}",
        "env: {AWS_SECRET_ACCESS_KEY: hunter2}",
        "env: {PGPASSWORD: 'a $hunter2'}",
        "env: [WANDB_API_KEY=hunter2]",
        "env: {HTTPS_PROXY: 'http://me:hunter2@proxy.invalid:3128'}",
        "env: {STORE: 'redis://:hunter2@store.invalid'}",
        "env: {STORE: 'https://me:a/hunter2@store.invalid'}",
        "env: {STORE: 'https://store.invalid/a?sv=1&sig=hunter2'}",
        "env: {STORE: 'me:hunter2@store.invalid:80'}",
        """env: {STORE: '{"auth": {"user": "a hunter2"}}'}""",
        "env: {OTEL_EXPORTER_OTLP_HEADERS: x-team=hunter2}",
        "env: {ODD: sk-hunter2hunter2hunter2hunter2}",
        "env: {ODD: 'a$hunter2'}\nsecrets: [ODD]",
        "args: {ssl-keyfile-password: hunter2}",
        "args: --ssl-keyfile-password hunter2",
        f"args: {{{EXTRA}: {{stores: [{{accessKey: hunter2}}]}}}}",
        f"""args: {{{EXTRA}: '{{"password": "hunter2"}}'}}""",
        "args: {otlp_traces_endpoint: hunter2.invalid}\nsecrets: --otlp-traces-endpoint",
        "engine: {version: 9.0.0}\nargs: {dtype: hunter2}\nsecrets: [dtype]",
    ],
)
def test_a_secret_is_kept_apart(inventory, keys):
    wanted = inventory.wanted(inventory.one(keys))
    printed, secrets = describe(wanted), wanted["services"][0].pop("secrets")
    assert "hunter2" in json.dumps([secrets["args"], secrets["env"]])
    assert any("hunter2" in text for text in secrets["texts"])
    assert "hunter2" not in json.dumps([wanted, printed])


def test_a_password_of_digits_is_one_too(inventory):
    assert inventory.service("env: {DB_PASSWORD: 123456}")["env"] == {"DB_PASSWORD": "***"}


def test_settings_stay_as_they_are(inventory):
    service = inventory.service(
        f"""
        env: {{NO_PROXY: localhost, SGLANG_MAX_PER_TOKEN: 8, TOKENIZERS_PARALLELISM: false, USE_AUTH: true}}
        args: {{max-total-tokens: 9, json-model-override-args: {{eos_token: </s>}}, {EXTRA}: {{token: x1, pages: 4}}}}
        """
    )
    assert service["secrets"] == {"args": {EXTRA: {"token": "x1", "pages": 4}}, "env": {}, "texts": ["x1"]}
    assert service["args"][EXTRA] == {"token": "***", "pages": 4}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("env: {ODD: hunter2}\nsecrets: [hunter2]", "List names here"),
        ("env: {ODD: hunter2}\nsecrets: {ODD: hunter2}", "secrets"),
        ("args: {dtype: hunter2}\nsecrets: [dtype]", "does not accept"),
        ("args: {page-size: 1}\nsecrets: [page-size]", "cannot be hidden"),
        (f"""args: {{{EXTRA}: '{{"password": hunter2}}'}}""", "not valid JSON"),
    ],
)
def test_a_mistake_is_named_without_the_secret(inventory, keys, said):
    message = inventory.refusal(inventory.one(keys))
    assert said in message and "hunter2" not in message


def test_a_comparison_names_no_secret():
    service = {"name": "a", "model": "org/a", "gpus": [0], "env": {"ODD": "hunter2"}, "secrets": ["ODD"]}
    grid = {"env": {"DB_PASSWORD": ["hunter2a", "hunter2b"], "ODD": ["hunter2c", "hunter2d"]}}
    field = field_of({"sglang_services": [service], "compare_grid": grid}, Site(), "", Problems())
    assert len({str(each["secrets"]) for each in field.wanted["services"]}) == 5
    assert "hunter2" not in json.dumps([field.variants, field.entries])


def test_a_value_from_a_vault_is_a_secret_whatever_its_name(inventory, monkeypatch):
    secret = VaultSecret(b"password")
    monkeypatch.setattr(VaultSecretsContext, "_current", VaultSecretsContext([("default", secret)]))
    vaulted = "vaulted: !vault " + json.dumps(VaultLib().encrypt("hunter2", secret).decode()) + "\n"
    (service,) = inventory.wanted(vaulted + inventory.one("env: {ODD: '{{ vaulted }}', PLAIN: a}"))["services"]
    assert (service["env"], service["secrets"]["env"]) == ({"ODD": "***", "PLAIN": "a"}, {"ODD": "hunter2"})
    refusal = inventory.refusal(vaulted + inventory.one("served_name: '{{ vaulted }}'"))
    assert "comes from a vault" in refusal and "hunter2" not in refusal
