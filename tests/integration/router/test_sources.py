"""The router's files under `nginx -t`, which also has njs compile the script."""

import re
from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import packages
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.desired import check_with_nginx
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import parse
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.sources import NAMES, read_sources

from tests.integration.router.rig import free_port, make_certificate


def check(hosts=(), **settings):
    settings = {"admin_keys": ["k"], "cors_origins": ["https://a.example"], **settings}
    parsed = replace(parse({"port": free_port(), **settings}), hosts=hosts)
    check_with_nginx(Places.of(Layout()), parsed, packages.find())


def test_nginx_accepts_the_files_with_every_part_off_and_on(tmp_path):
    check(admin_keys=[], cors_origins=[])
    ports = {"metrics_port": free_port(), "local_port": free_port()}
    check(access_log=True, max_requests_per_key=4, **ports, **make_certificate(tmp_path))


def test_every_request_to_an_engine_asks_for_its_connection_to_close():
    """Draining counts connections. nginx before 1.29.7 sends the header unasked, so traffic cannot show this."""
    sources = read_sources()
    blocks = re.split(r"\blocation ", "".join(text for name, text in sources.items() if name.endswith(".conf")))
    passing = [block for block in blocks if "proxy_pass " in block]
    assert passing and all("proxy_set_header Connection close;" in block for block in passing)


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith((".js", ".conf"))])
def test_nginx_refuses_a_mistake_in_any_of_them(name):
    sources = read_sources()
    sources[name] += "\nno such thing;\n"
    with pytest.raises(HearthError, match="SyntaxError" if name.endswith(".js") else 'unknown directive "no"'):
        check(("a",), metrics_port=free_port(), sources=sources)
