"""A caller's key goes only to a host whose certificate has been checked."""

import http.client
import json
import ssl
from contextlib import closing
from pathlib import Path

import pytest

from tests.integration.router.balancing import balancing
from tests.integration.router.rig import CHAT, make_certificate, running
from tests.integration.router.test_balancer import frozen
from tests.integration.router.test_holding import until

KEYS = {"api_keys": ["key"]}


@pytest.fixture
def ours(tmp_path):
    return make_certificate(tmp_path)


def status(front, pair):
    context = ssl.create_default_context(cafile=pair["tls_certificate"])
    with closing(http.client.HTTPSConnection("localhost", front.port, context=context, timeout=60)) as connection:
        connection.request("POST", CHAT, json.dumps({"model": "llm"}), {"Authorization": "Bearer key"})
        return connection.getresponse().status


def test_one_certificate_on_every_machine_needs_no_setting_and_nginx_checks_it_too(tmp_path, ours, engine):
    with running(**KEYS, **ours) as router, balancing({"a": router}, tls=True, **KEYS, **ours) as front:
        router.route({"llm": engine.route()})
        front.await_ready("llm", "a")
        assert status(front, ours) == 200

        other = make_certificate(tmp_path, "other")
        with frozen(front.prober.pid):
            router.places.certificate.write_text("".join(Path(path).read_text() for path in other.values()))
            assert status(front, ours) == 503
        assert engine.paths.count(CHAT) == 1
        until(lambda: "certificate is refused" in front.problems()["a"])


@pytest.mark.parametrize(
    ("subject", "accepted"), [("IP:127.0.0.1", True), ("DNS:a", True), ("DNS:elsewhere.example", False)]
)
def test_a_hosts_own_certificate_must_name_it(tmp_path, ours, engine, subject, accepted):
    theirs = make_certificate(tmp_path, "theirs", subject)
    with running(**KEYS, **theirs) as router:
        router.route({"llm": engine.route()})
        with balancing({"a": router}, True, theirs["tls_certificate"], **KEYS, **ours) as front:
            until(front.problems)
            assert (status(front, ours) == 200, not front.problems()["a"]) == (accepted, accepted)
