"""A balancer's settings, as they follow from the inventory."""

import base64
import subprocess
import sys

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils import balancer
from ansible_collections.hearth.sglang.plugins.plugin_utils.settings import Settings

OPEN = {"listen": "0.0.0.0", "api_keys": ["secret-1", "secret-2"]}
TLS = {"tls_certificate": "/etc/llm.crt", "tls_key": "/etc/llm.key"}
ADDRESSES = {"lb": "10.0.0.9", "a": "10.0.0.1", "b": "b.example"}


def resolve(a=None, b=None, here="lb", **own):
    routers = {"a": {**OPEN, **(a or {})}, "b": {**OPEN, **(b or {})}}
    return balancer.resolve({**Settings({}, None).role("balancer"), **own}, routers, ADDRESSES, here)


def test_it_needs_no_variable_of_its_own():
    found = resolve(b={"port": 9000, "api_keys": ["secret-2", "secret-1"], "admin_keys": ["admin"]})
    assert found["hosts"] == [
        {"name": "a", "address": "10.0.0.1", "port": 8000, "tls": False},
        {"name": "b", "address": "b.example", "port": 9000, "tls": False},
    ]
    assert found["settings"].items() >= {**OPEN, "port": 8080, "max_requests": 2048}.items()
    assert "admin_keys" not in found["settings"]


def test_it_has_tls_if_any_router_has():
    found = resolve(b=TLS)
    assert found["settings"].items() >= TLS.items() and [host["tls"] for host in found["hosts"]] == [False, True]
    assert resolve(b=TLS, tls_certificate="/own.crt", tls_key="/own.key")["settings"]["tls_key"] == "/own.key"


def test_a_router_on_one_address_is_called_there():
    found = resolve({"listen": "127.0.0.1"}, {"listen": "fd00::2"}, here="a", listen="10.0.0.1")
    assert [host["address"] for host in found["hosts"]] == ["127.0.0.1", "fd00::2"]


@pytest.mark.parametrize(
    ("inventory", "words"),
    [
        ({"b": {"api_keys": ["secret-1"]}}, "a and b have different router_api_keys"),
        ({"a": {"listen": "10.8.0.1"}}, "Set balancer_listen"),
        ({"a": {"listen": "127.0.0.1"}, "b": {"listen": "127.0.0.1"}}, "router of a listens on 127.0.0.1"),
        ({"here": "a", "port": 8000}, "balancer_port is 8000, which the router on this host has"),
        ({"port": 0}, "balancer_port must be"),
        ({"metrics_port": 8080}, "balancer_port and balancer_metrics_port must all differ"),
        ({"listen": "lb"}, "balancer_listen must be an IP address"),
        ({"a": TLS, "tls_key": "/own.key"}, "both balancer_tls_certificate and balancer_tls_key"),
        ({"tls_ca": "ca.pem"}, "balancer_tls_ca must be the absolute path"),
    ],
)
def test_a_mistake_is_named(inventory, words):
    with pytest.raises(HearthError, match=words) as caught:
        resolve(**inventory)
    assert "secret" not in str(caught.value)


def test_routers_that_are_private_for_want_of_keys_are_not_opened_to_the_network():
    private = {"listen": "127.0.0.1", "api_keys": []}
    with pytest.raises(HearthError, match=r"balancer_listen is 0\.0\.0\.0 and there is no key"):
        resolve(private, private, here="a", listen="0.0.0.0")


def test_the_probers_program_is_whole_and_always_the_same(tmp_path):
    assert balancer.prober_program() == balancer.prober_program()
    (tmp_path / "prober.zip").write_bytes(base64.b64decode(balancer.prober_program()))
    code = f"import sys; sys.path.insert(0, '{tmp_path}/prober.zip'); import hearth.provision.balancer.prober"
    subprocess.run([sys.executable, "-I", "-c", code], check=True)
