"""What the library writes and reads, with no nginx running."""

import socket
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import access, api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.desired import desired
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.packages import Nginx
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places, write_for_router
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import parse

ROUTE = {"service": "a", "release": "a-1", "port": 30000, "served_name": "m", "context_length": None, "key": "secret"}
PROFILE = {"routes": {"llm": ROUTE, "down": None}, "engines": {"a": ROUTE}, "held": ["down"]}


@pytest.fixture
def layout(tmp_path):
    return Layout(*(tmp_path / name for name in ("opt", "state", "cache", "run", "units")))


def test_a_switch_replaces_the_file_and_keeps_it_from_other_users(layout):
    table = Places.of(layout).table
    assert api.current(layout) is None
    api.switch(layout, {"routes": {}, "engines": {}})
    with table.open() as reader:
        api.switch(layout, PROFILE)
        assert "llm" not in reader.read()
    assert api.current(layout) == PROFILE
    assert (table.stat().st_mode & 0o777, layout.run.stat().st_mode & 0o777) == (0o640, 0o755)


@pytest.mark.parametrize(
    "profile",
    [
        {"engines": {}},
        {"routes": {"": ROUTE}},
        {"routes": {"a\nb": None}},
        {"routes": {"llm": {**ROUTE, "port": "80/x"}}},
        {"routes": {"llm": {**ROUTE, "served_name": None}}},
        {"routes": {"llm": {**ROUTE, "context_length": 0}}},
        {"routes": {"llm": {**ROUTE, "key": "secret\r\nX: y"}}},
        {"routes": {}, "engines": {"a": None}},
        {"routes": {"llm": ROUTE}, "held": ["llm"]},
        {"routes": {}, "held": ["llm"]},
    ],
)
def test_a_bad_profile_leaves_the_live_one(layout, profile):
    api.switch(layout, PROFILE)
    with pytest.raises(HearthError) as caught:
        api.switch(layout, profile)
    assert "secret" not in str(caught.value)
    assert api.current(layout) == PROFILE


@pytest.mark.parametrize(
    ("listen", "local", "public"),
    [("0.0.0.0", "127.0.0.1", socket.gethostname()), ("::1", "[::1]", "[::1]"), ("127.0.0.2",) * 3],
)
def test_addresses(layout, listen, local, public):
    places = Places.of(layout)
    write_for_router(places.addresses, access.render_addresses(parse({"listen": listen, "allow_open": True})))
    key = access.make_local_key(places)
    assert api.local_target(layout) == {"url": f"http://{local}:8000", "api_key": key}
    assert api.public_url(layout) == f"http://{public}:8000"


@pytest.mark.parametrize("function", [api.local_target, api.public_url, api.ensure_running])
def test_without_a_router_the_fix_is_named(layout, function):
    with pytest.raises(HearthError, match=r"not installed.*site\.yml"):
        function(layout)


def test_a_path_that_nginx_would_expand_is_refused(tmp_path):
    with pytest.raises(HearthError, match="hearth_state_dir"):
        api.is_converged(Layout(state=tmp_path / "$host", run=tmp_path / "run", units=tmp_path), {})


@pytest.mark.parametrize(
    ("settings", "stamp"),
    [
        ({}, "ab22f24883c3-ef3f7351637e"),
        ({}, "ab22f24883c3-2-ef3f7351637e"),
        ({"listen": "::", "api_keys": ["k"], "metrics_port": 9180}, "4574893104a9-2-e9ca76433b2c"),
    ],
)
def test_an_upgrade_reloads_the_router_and_does_not_restart_it(settings, stamp):
    """Each stamp begins as those of 0.1.1 and 0.2.0 do with these settings."""

    def wanted(**changes):
        nginx = Nginx(Path("/usr/sbin/nginx"), Path("/njs.so"))
        return desired(Places.of(Layout()), parse({**settings, **changes}), nginx)

    assert [wanted(**changes).action(stamp) for changes in ({}, {"port": 9})] == ["reload", "restart"]
    now = wanted().stamp
    assert [wanted(**changes).action(now) for changes in ({}, {"hold_timeout": 9})] == [None, "reload"]
