"""The entries of router_api_keys."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import mistakes, parse

CHAT = {"name": "chat", "key": "hunter2"}


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([{"chat": "hunter2"}], "must have `name` and `key`"),
        ([{"hunter2": "chat"}], "must have `name` and `key`"),
        ([{**CHAT, "alias": ["a"]}], "may have only `aliases` and `max_requests`"),
        ([{**CHAT, "key": None}], "cannot travel in a header"),
        ([{**CHAT, "key": "hunter2\r\n"}], "cannot travel in a header"),
        ([["hunter2"]], "cannot travel in a header"),
        *(([{**CHAT, "name": name}], "needs another name") for name in ('a"b', "../a", "a\n", "", "a" * 65, None)),
        *(([{**CHAT, "name": name}], "router itself uses") for name in ("local", "anyone", "unknown", "key-2")),
        ([{"name": "hunter2", "key": "other"}, "hunter2"], "has a key as its name"),
        *(([{**CHAT, "aliases": aliases}], "`aliases`") for aliases in ("llm", [], None, [1], [""])),
        *(([{**CHAT, "max_requests": most}], "`max_requests`") for most in (-1, 1.5, True, None, 10001, "many")),
        (["hunter2", CHAT], "Keys 1 and 2 of router_api_keys are the same"),
        ([CHAT, {**CHAT, "key": "other"}], "Keys 1 and 2 of router_api_keys have the same name"),
    ],
)
def test_a_wrong_entry_is_named_by_its_place_and_never_quoted(entries, words):
    (message,) = mistakes({"api_keys": entries})
    assert words in message and "router_api_keys" in message and "hunter2" not in message


def test_a_named_key_cannot_be_an_admins():
    assert "in both" in mistakes({"api_keys": [CHAT], "admin_keys": ["hunter2"]})[0]


def test_plain_and_named_keys_mix():
    settings = parse({"api_keys": [123456, "twice", "twice", {**CHAT, "aliases": ["b", "a"], "max_requests": "4"}]})
    assert [each.key for each in settings.api_keys] == ["123456", "twice", "twice", "hunter2"]
    assert settings.api_keys[3].grant() == {"name": "chat", "aliases": ["a", "b"], "max_requests": 4}
    assert "hunter2" not in repr(settings.api_keys)
