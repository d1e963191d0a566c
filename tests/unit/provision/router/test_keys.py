"""Telling which keys come and go, and changing only them."""

import json

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import access, api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places, write_for_router
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import parse

BEFORE = {"api_keys": ["c", "b", "a"], "admin_keys": ["root"]}


@pytest.fixture
def layout(tmp_path):
    layout = Layout(*(tmp_path / name for name in ("opt", "state", "cache", "run", "units")))
    places = Places.of(layout)
    write_for_router(places.keys, access.render_keys(parse(BEFORE), access.make_local_key(places)))
    return layout


def notices(layout, **settings):
    return api.planned(layout, {**BEFORE, **settings})[1]


def test_the_plan_names_each_key_by_its_place_alone(layout):
    assert notices(layout, api_keys=["a", "b", "c"]) == []
    assert notices(layout, api_keys=["b", "a", "d"], admin_keys=["other"]) == [
        "KEYS: Key 3 of router_api_keys is added.",
        "KEYS: The key that was number 1 of router_api_keys is revoked.",
        "KEYS: Key 1 of router_admin_keys is added.",
        "KEYS: The key that was number 1 of router_admin_keys is revoked.",
    ]
    assert notices(layout, api_keys=[])[-1] == "KEYS: The router will ask callers for no key."


def test_keys_that_were_stored_in_no_order_get_no_number(layout):
    path = Places.of(layout).keys
    record = json.loads(path.read_text())
    path.write_text(json.dumps({"format": 1, "clients": sorted(record["clients"]), "local": record["local"]}))
    expected = ["KEYS: A key that is no longer in router_api_keys is revoked."]
    assert notices(layout, api_keys=["c", "b"], admin_keys=[]) == expected


def test_setting_keys_minds_a_dry_run_and_then_has_nothing_left_to_do(layout):
    told = (True, ["The key that was number 3 of router_api_keys is revoked."])
    fewer = {**BEFORE, "api_keys": ["c", "b"]}
    assert [api.set_keys(layout, fewer, dry) for dry in (True, False, False)] == [told, told, (False, [])]


def test_a_failed_run_brings_no_key_back_but_can_replace_one(layout):
    assert api.set_keys(layout, {**BEFORE, "api_keys": ["c", "b", "a", "old"]}, False) == (False, [])
    assert api.set_keys(layout, {**BEFORE, "api_keys": ["new"]}, False)[0]
    assert notices(layout, api_keys=["new"]) == []


def test_setting_keys_never_opens_the_router(layout):
    changed, (admin, kept) = api.set_keys(layout, {}, False)
    assert changed and "router_admin_keys is revoked" in admin and "The callers' keys stay" in kept
    assert notices(layout, admin_keys=[]) == []


def test_setting_keys_leaves_a_host_with_no_router_alone(tmp_path):
    assert api.set_keys(Layout(state=tmp_path, run=tmp_path / "run"), BEFORE, False) == (False, [])
    assert not list(tmp_path.iterdir())


def test_the_plan_gives_the_names_of_keys(layout):
    chat = {"name": "chat", "key": "c"}
    assert notices(layout, api_keys=[chat, "b", "a", {"name": "batch", "key": "d"}]) == [
        "KEYS: Key 4 of router_api_keys (batch) is added.",
        "KEYS: Key 1 of router_api_keys (chat) gets another name, other aliases or another limit.",
    ]


def test_a_failed_run_can_take_an_alias_from_a_key_but_not_give_one(layout):
    def allow(**grant):
        return api.set_keys(layout, {**BEFORE, "api_keys": [{"name": "chat", "key": "c", **grant}, "b", "a"]}, False)[0]

    changed = [allow(aliases=["x", "y"]), allow(), allow(aliases=["x"]), allow(aliases=["x", "y"])]
    assert changed == [True, False, True, False]
    api.set_keys(layout, {}, False)
    assert json.loads(Places.of(layout).keys.read_text())["callers"] == [{"name": "chat", "aliases": ["x"]}, {}, {}]
