import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.secrets import scrub, scrub_record, shown

KNOWN = ["ourSECRET", 'a"quoted\\SECRET', "ourSECRET-and-SECRET", None, ""]


@pytest.mark.parametrize(
    "line",
    [
        "server_args=ServerArgs(api_key='SECRET', port=1)",
        'launch {"admin_api_key": "SECRET"}',
        "vllm serve --api-key SECRET-of-sixteen-characters --port 1",
        "HF_TOKEN=SECRET",
        "xourSECRETx was refused",
        "ourSECRET-and-SECRET holds another",
        json.dumps({"echo": KNOWN[1]}),
        "Authorization: Bearer theirSECRET",
        "cannot reach https://me:p@SECRET@index/simple",
    ],
)
def test_texts_and_records_lose_the_same_secrets(line):
    assert "SECRET" not in scrub(line, KNOWN)
    assert "SECRET" not in json.dumps(scrub_record({line: [{"log": line}]}, KNOWN))


def test_what_is_no_secret_stays():
    line = "Prefill batch, #new-token: 812, token usage: 0.10, max_total_num_tokens=8192 from https://host/a@b"
    assert scrub(line, KNOWN) == line


def test_a_short_key_leaves_any_text_but_does_not_break_a_record():
    assert scrub("xay", ["a"]) == "x***y"
    assert scrub_record({"name": "key a", "rate": float("nan")}, ["a"]) == {"name": "key [secret]", "rate": None}


def test_a_setting_is_hidden_by_its_name_or_by_what_it_holds():
    assert shown("HTTPS_PROXY", "host:3128") == "***"
    assert "SECRET" not in shown("hicache-storage-backend-extra-config", {"password": "SECRET"})
    assert shown("max-total-tokens", 9) == "9"
