"""The shipped rules against real faults on a test host. Each fault must fire its alerts, and no other, and then end."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from tests.doubles.gpu import install as fake_gpus
from tests.rig.machine import KEY, Machine, dress, until
from tests.rig.prometheus import dashboard_queries, scraping
from tests.rig.site import Site, service
from tools import testhost

KEYS = [{"name": "the", "key": KEY}, {"name": "batch", "key": "key-of-batch", "max_requests": 1}]
PARKED = service("parked", gpu=1, state="stopped")


class Watched:
    def __init__(self, machine, site, prometheus):
        self.machine, self.site, self.prometheus = machine, site, prometheus

    def fires(self, *alerts):
        self.prometheus.until(self.prometheus.firing, {f"Hearth{alert}" for alert in alerts}.__eq__)

    def is_quiet(self):
        """Nothing is even pending."""
        self.prometheus.until(lambda: self.prometheus.query("ALERTS"), [].__eq__)

    @contextmanager
    def called(self, key=KEY, callers=1, **fields):
        body, over = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], **fields}, Event()

        def call():
            while not over.wait(0.2):
                self.machine.request("POST", "/v1/chat/completions", body, key, timeout=3)

        with ThreadPoolExecutor(callers) as pool:
            for _ in range(callers):
                pool.submit(call)
            try:
                yield
            finally:
                over.set()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alerts")
    variables = {"router_metrics_listen": "0.0.0.0", "router_api_keys": KEYS, "router_access_log": True}
    with testhost.up("alerts") as host:
        dress(host, 2)
        site = Site(folder, {"one": host}, sglang_service_lease=120, **variables)
        site.want(service(), PARKED).run("site")
        with scraping(folder, f"{host.address}:9400") as prometheus:
            assert prometheus.value('up{service="chat"} == 1')
            yield Watched(Machine(host), site, prometheus)


@pytest.fixture
def host(installed):
    installed.is_quiet()
    yield installed
    installed.is_quiet()


def test_a_new_key_restarts_and_reloads_nothing_and_is_named_in_the_log(host):
    def processes():
        return host.machine.engines(), host.machine.sh("pgrep -u hearth-router")

    before, new = processes(), {"name": "new", "key": "key-of-new", "aliases": ["chat"], "max_requests": 3}
    outcome = host.site.run("site", "--diff", router_api_keys=[*KEYS, new])
    assert outcome.says("Key 3 of router_api_keys (new) is added.") and outcome.says("router: update the API keys")
    assert "key-of-" not in outcome.output and processes() == before
    assert host.machine.request("GET", "/v1/models", key="key-of-new")[0] == 200
    until(lambda: "caller=new" in host.machine.sh("journalctl -u hearth-router -o cat"))
    assert "key-of-" not in host.machine.sh("journalctl -o cat")


def test_wrong_answers_found_by_verify(host):
    host.machine.set_faults("chat", "wrong_answer")
    host.site.refused("verify")
    host.fires("GateFailed")
    host.machine.set_faults("chat")
    host.site.run("verify")


def test_a_refused_candidate_pages_nobody(host):
    host.site.refused("site", sglang_services=[service(served="v2", gpu=1, faults="wrong_answer"), PARKED])
    assert host.prometheus.value("min(min_over_time(hearth_gate_passed[3s]))") == 1
    assert host.prometheus.firing() == set()


def test_a_frozen_engine(host):
    unit = host.machine.release("chat")["unit"]
    host.machine.sh(f"systemctl kill --signal=STOP {unit}")
    host.fires("EngineDown")
    host.machine.sh(f"systemctl kill --signal=CONT {unit}")


def test_a_caller_at_its_limit(host):
    host.machine.set_faults("chat", "slow_prefill")
    with host.called("key-of-batch", callers=3):
        host.fires("CallerRefused")
    host.machine.set_faults("chat")


def test_a_stopped_router(host):
    host.machine.sh("systemctl stop hearth-router")
    host.fires("HostDown")
    host.machine.sh("systemctl start hearth-router")


def test_an_engine_that_was_stopped_under_its_callers(host):
    host.machine.sh(f"systemctl stop {host.machine.release('chat')['unit']}")
    with host.called():
        host.fires("EngineDown", "RequestsFailing")
    host.site.run("site")


def test_a_card_that_has_gone(host):
    fake_gpus.switch(host.machine.host.root, order=[1])
    host.fires("GpuFailed")
    fake_gpus.switch(host.machine.host.root, order=[0, 1])


def test_a_boot_after_which_the_engine_cannot_start(host):
    python = host.machine.release("chat")["python"][0]
    host.machine.sh(f"mv {python} {python}.away && sync")
    host.machine.host.reboot()
    until(lambda: host.machine.answerer("chat") == 503)
    host.fires("AliasDown")
    host.machine.sh(f"mv {python}.away {python}")
    host.site.run("site")


def test_the_dashboards_queries_of_the_hosts_own_metrics_have_data(host):
    def without_data():
        return [name for name, query in queries.items() if not host.prometheus.query(query)]

    queries = {name: query for name, query in dashboard_queries().items() if "sglang:" not in query}
    with host.called(stream=True), host.called("wrong"):
        host.prometheus.until(without_data, [].__eq__)
