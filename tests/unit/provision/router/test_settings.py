import dataclasses
from pathlib import Path

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import Settings, mistakes, parse

ROLE = Path(__file__).parents[4] / "roles/router"
TLS = {"tls_certificate": "/a.crt", "tls_key": "/a.key"}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"listen": "0.0.0.0"}, "router_allow_open"),
        ({"listen": "::", **TLS}, "router_allow_open"),
        ({"listen": "0.0.0.0", "allow_open": "no"}, "router_allow_open must be true or false"),
        ({"listen": "localhost"}, "router_listen"),
        ({"metrics_listen": "::1%x; root /"}, "router_metrics_listen"),
        ({"port": 0}, "router_port"),
        ({"port": True}, "router_port"),
        ({"port": "80;"}, "router_port"),
        ({"max_body_mb": 0}, "router_max_body_mb"),
        ({"api_keys": "hunter2"}, "must be a list"),
        ({"api_keys": ["fine", "hunter2\n"]}, "Key 2"),
        ({"api_keys": [""]}, "Key 1"),
        ({"admin_keys": ["hunter2 "]}, "Key 1 of router_admin_keys"),
        ({"admin_keys": ["hunter2"], "api_keys": ["hunter2"]}, "in both"),
        ({"cors_origins": "https://a.example"}, "must be a list"),
        *(({"cors_origins": [each]}, "not an origin") for each in ("*", "null", "a.example", 'https://a/"; b')),
        ({"tls_key": "/a.key"}, "both"),
        ({**TLS, "tls_key": "-----BEGIN hunter2"}, "absolute path"),
        ({"metrics_port": 8000}, "must all differ"),
        ({"nginx_key_fingerprint": "7BD9BF62"}, "router_nginx_key_fingerprint"),
        ({"nginx_repository": "https://a b"}, "router_nginx_repository"),
        ({"api_key": "hunter2"}, "router_api_key is not"),
    ],
)
def test_bad_settings_name_the_variable_and_no_secret(settings, named):
    with pytest.raises(HearthError, match=named) as caught:
        parse(settings)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "ports"),
    [
        ({}, [8000]),
        ({"listen": "::1", "port": "81"}, [81]),
        ({"listen": "0.0.0.0", "allow_open": True, "port": 8099}, [8099]),
        ({"listen": "::", "api_keys": ["k"], "metrics_port": 9000, **TLS}, [8000, 8099, 9000]),
    ],
)
def test_ports(settings, ports):
    assert [each.port for each in api.listeners(settings)] == ports


def test_role_and_library_agree_on_defaults():
    library = {f"router_{name}": value for name, value in dataclasses.asdict(Settings()).items()}
    library.update(router_api_keys=[], router_admin_keys=[], router_cors_origins=[])
    del library["router_sources"]  # the controller adds it
    del library["router_port_is_lent"]  # the host finds it out
    del library["router_hosts"], library["router_authorities"]  # only a balancer has them
    options = yaml.safe_load((ROLE / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    assert {name: option["default"] for name, option in options.items()} == library
    assert yaml.safe_load((ROLE / "defaults/main.yml").read_text()) == library


def test_every_mistake_is_listed_but_none_that_follows_from_another():
    found = mistakes({"port": 0, "timeout": 0, "tls_key": "/a", "listen": "0.0.0.0", "api_keys": ["a b"]})
    assert [each.split(" must")[0].split(" cannot")[0] for each in found] == [
        "router_port",
        "router_timeout",
        "Key 1 of router_api_keys",
        "TLS needs both router_tls_certificate and router_tls_key. Set both or neither.",
    ]
