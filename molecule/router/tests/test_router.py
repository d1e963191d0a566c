"""The router under real systemd. Changes go through the library, as the host's own units make them."""

import http.client
import json
import re
import ssl
from contextlib import closing

import pytest

from tests.integration.router.rig import make_certificate
from tools import testhost

STATE = "/srv/hearth state"
UNIT = "etc/systemd/system/hearth-router.service"
KEY = "first-client-key"
SETTINGS = {"listen": "0.0.0.0", "api_keys": [KEY], "access_log": True}
# The stock nginx stands at the far end: its own error page shows that a request got there.
ROUTE = {"service": "s", "release": "s-1", "port": 80, "served_name": "m", "context_length": 64, "key": "engine-key"}
PROFILE = {"routes": {"llm": ROUTE}, "engines": {"s": ROUTE}}
CALL = f"""
import json, os, sys
sys.path.insert(0, "/mnt/library")
from hearth.base.errors import HearthError
from hearth.base.layout import Layout
from hearth.provision.router import api, certificate, places
api.renew_certificate = lambda layout: certificate.renew_certificate(places.Places.of(layout))
os.umask(0o077)
name, arguments = json.load(sys.stdin)
try:
    print(json.dumps(getattr(api, name)(Layout.from_dict({{"state": {STATE!r}}}), *arguments)))
except HearthError as error:
    print(json.dumps(str(error)))
"""


@pytest.fixture(scope="module")
def machine(host):
    return testhost.get(host.ansible.get_variables()["testhost_name"])


def api(machine, name, *arguments):
    """A library function's result, or the text of its error."""
    return json.loads(machine.run(["python3", "-B", "-c", CALL], input=json.dumps([name, arguments])).stdout)


def change(machine, **settings):
    return api(machine, "converge", {**SETTINGS, **settings}, False)


def ask(machine, path="/v1/models", key=KEY, body=None, connection=None):
    with closing(connection or http.client.HTTPConnection(machine.address, 8000, timeout=10)) as connection:
        connection.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {key}"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def processes(machine, unit="hearth-router"):
    main = machine.run(["systemctl", "show", "--value", "-p", "MainPID", unit]).stdout.strip()
    return main, machine.run(["pgrep", "-P", main]).stdout.split()


def test_it_runs_as_its_own_account_and_has_no_routes_yet(host, machine):
    assert host.service("hearth-router").is_enabled
    assert machine.run(["ps", "-o", "user:20=", processes(machine)[0]]).stdout.strip() == "hearth-router"
    assert (ask(machine)[0], ask(machine, key="wrong")[0]) == (503, 401)


def test_requests_pass_through_the_sandbox(machine):
    api(machine, "switch", PROFILE)
    for body in (b'{"model":"llm"}', iter([b'{"a":"', b"a" * 3_000_000, b'","model":"llm"}'])):
        assert "<center>nginx/" in ask(machine, "/v1/completions", body=body)[1]


def test_no_other_account_can_read_a_key(machine):
    search = ["grep", "-rlsE", f"{KEY}|engine-key|{api(machine, 'local_target')['api_key']}", STATE, "/run/hearth"]
    assert len(machine.run(search).stdout.splitlines()) == 2  # the table and the local key; never a client's
    assert machine.run(["runuser", "-u", "nobody", "--", *search], check=False).stdout == ""
    journal = machine.run(["journalctl", "-u", "hearth-router", "-o", "cat"]).stdout
    assert "GET /v1/models 401" in journal
    assert KEY not in journal


def test_keys_change_with_no_reload(machine):
    before = processes(machine)
    result = change(machine, api_keys=["second-client-key"])
    assert result["changes"] == ["update the API keys"]
    assert "client-key" not in json.dumps(result)
    assert (ask(machine, key="second-client-key")[0], ask(machine)[0]) == (200, 401)
    change(machine)
    assert processes(machine) == before


def test_limits_change_with_a_reload_that_spares_the_stock_nginx(machine):
    main, stock = processes(machine)[0], processes(machine, "nginx")
    assert change(machine, max_body_mb=1)["changes"][-1] == "reload the router"
    assert ask(machine, "/v1/completions", body=b" " * 1_100_000)[0] == 413
    assert (processes(machine)[0], processes(machine, "nginx")) == (main, stock)
    change(machine)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"port": 80}, "Another program listens on 0.0.0.0:80"),
        ({"listen": "192.0.2.1"}, "Use an address of this host"),
        ({"api_keys": []}, "router_allow_open"),
        ({"tls_certificate": "/etc/hostname", "tls_key": "/etc/hostname"}, "not a certificate and its key"),
    ],
)
def test_bad_settings_change_nothing(machine, settings, cause):
    assert cause in change(machine, **settings)
    assert api(machine, "is_converged", SETTINGS) is True


def test_an_earlier_versions_router_is_reloaded_and_warned_of_until_it_is_restarted(machine):
    config, unit = machine.root / STATE[1:] / "router/nginx.conf", machine.root / UNIT
    config.write_text(re.sub(r'(200 "\w+)-\d-', r"\1-2-", config.read_text()))
    unit.write_text(re.sub(r'env .*/opened" ', "env ", unit.read_text()))
    machine.run(["sh", "-c", "systemctl daemon-reload && systemctl restart hearth-router"])
    api(machine, "ensure_running")
    reload, restart = api(machine, "outdated")
    assert "Run site.yml to reload it" in reload and "systemctl restart hearth-router" in restart
    step, notices = api(machine, "planned", SETTINGS)
    assert step.startswith("Reload the router") and f"RESTART: {restart}." in notices

    main = processes(machine)[0]
    assert change(machine)["changes"][-1] == "reload the router"
    assert (processes(machine)[0], api(machine, "outdated")) == (main, [restart])
    machine.run(["systemctl", "restart", "hearth-router"])
    api(machine, "ensure_running")
    assert (api(machine, "outdated"), api(machine, "planned", SETTINGS)) == ([], [None, []])


def test_a_port_that_was_lent_is_opened_in_full_again(machine):
    api(machine, "lend_port")
    machine.run(["systemctl", "restart", "hearth-router"])
    api(machine, "ensure_running")
    assert api(machine, "take_port") is None
    assert (ask(machine)[0], api(machine, "outdated")) == (200, [])


def test_a_hand_edit_is_undone(machine):
    config = machine.root / STATE[1:] / "router/nginx.conf"
    config.write_text(config.read_text() + "nonsense;\n")
    assert api(machine, "is_converged", SETTINGS) is False
    assert "nonsense" in change(machine)["diff"]["before"]
    assert "nonsense" not in config.read_text()


def test_tls_on_port_443_with_a_renewal(machine):
    settings = {"port": 443, "tls_certificate": "/root/llm.crt", "tls_key": "/root/llm.key"}
    make_certificate(machine.root / "root")
    assert change(machine, **settings)["changes"][-1] == "restart the router"
    before = processes(machine)
    for take_up in (lambda: change(machine, **settings)["changed"], lambda: api(machine, "renew_certificate")):
        trust = ssl.create_default_context(cafile=make_certificate(machine.root / "root")["tls_certificate"])
        trust.check_hostname = False
        assert take_up() is True
        assert ask(machine, connection=http.client.HTTPSConnection(machine.address, 443, context=trust))[0] == 200
    assert processes(machine) == before
    assert api(machine, "is_converged", {**SETTINGS, **settings}) is True
    assert api(machine, "local_target")["url"] == "http://127.0.0.1:8099"
    change(machine)
    assert not (machine.root / STATE[1:] / "router/tls.pem").exists()


def test_the_table_outlives_a_stop_but_not_a_boot(machine):
    machine.run(["systemctl", "stop", "hearth-router"])
    assert api(machine, "is_converged", SETTINGS) is False
    assert api(machine, "ensure_running") is None
    assert ask(machine)[0] == 200
    machine.reboot()
    assert api(machine, "ensure_running") is None
    assert (ask(machine)[0], api(machine, "current")) == (503, None)
    api(machine, "switch", PROFILE)
    assert ask(machine)[0] == 200
    assert api(machine, "is_converged", SETTINGS) is True
