"""One real model on two hosts with no route out, as two pipeline stages of real SGLang. The tests run in order.

It takes too long for CI, where molecule/fleet tells the same story on the engine double. Run it with `make pair`.
"""

import json
import shutil
import time
from contextlib import ExitStack

import pytest

from tests.pair.rig import fill, service, site_of, up
from tests.rig.machine import Machine, until

QUESTION = {"temperature": 0, "max_tokens": 12}
FEWER = {gate: {"skip": "It has passed on this pair."} for gate in ("json", "coding", "responses", "admission")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    fill(folder)
    yield folder
    shutil.rmtree(folder / "shared")


@pytest.fixture(scope="module")
def pair(folder):
    with ExitStack() as stack:
        yield [Machine(stack.enter_context(up(folder, name))) for name in ("h1", "h2")]


@pytest.fixture(scope="module")
def site(folder, pair):
    return site_of(folder, {"h1": pair[0].host, "h2": pair[1].host})


def answerer(pair):
    body = {"model": "big", "messages": [{"role": "user", "content": "What is the capital of France?"}], **QUESTION}
    status, text = pair[0].request("POST", "/v1/chat/completions", body, timeout=20)
    return json.loads(text)["model"] if status == 200 and "Paris" in text else status


def assert_both_run(pair, served):
    assert answerer(pair) == served
    for machine in pair:
        release = machine.release("big")
        assert (release["served_name"], list(machine.engines())) == (served, [release["unit"]])


def test_it_is_installed_from_a_shared_folder_and_passes_the_gates(site, pair):
    assert [machine.sh("ip route show default") for machine in pair] == ["", ""]
    outcome = site.want(service("b1")).run("site")
    for gate in ("health", "tool_calls", "json", "coding", "responses", "admission", "retrieval"):
        assert outcome.says(f"{gate} passed")
    assert_both_run(pair, "b1")
    assert site.run("site").changed() == 0


def test_the_second_rank_computes_and_serves_nothing(pair):
    second = pair[1]
    release = second.release("big")
    assert "PP1] Prefill batch" in second.sh(f"journalctl -u {release['unit']}")
    url = f"http://127.0.0.1:{release['port']}"
    codes = [second.sh(f"curl -so /dev/null -w '%{{http_code}}' {url}{path}") for path in ("/health", "/v1/models")]
    assert codes == ["200", "404"]


def test_a_rank_that_cannot_start_takes_both_back_and_shows_its_log(site, pair):
    broken = service("b2")
    broken["env"]["GLOO_SOCKET_IFNAME"] = "{{ 'eth9' if inventory_hostname == 'h2' else 'eth0' }}"
    outcome = site.want(broken).refused("site")
    assert outcome.says("crashed while waiting for the other hosts") and outcome.says("eth9")
    assert outcome.says("h2, which serves the same model, did not get through")
    assert_both_run(pair, "b1")


def test_a_change_and_its_rollback_move_both(site, pair):
    site.want(service("b2", gates=FEWER)).run("site")
    assert_both_run(pair, "b2")
    site.run("rollback", promote_rollback_gates=False)
    assert_both_run(pair, "b1")


@pytest.mark.parametrize("rank", [0, 1])
def test_it_returns_by_itself_after_a_crash(pair, rank):
    before = [machine.engines() for machine in pair]
    pair[rank].sh("pkill -9 -f '^sglang::scheduler'")
    until(lambda: all(machine.engines() != old for machine, old in zip(pair, before)), 120)
    until(lambda: answerer(pair) == "b1", 400)


@pytest.mark.parametrize("rank", [0, 1])
def test_it_returns_by_itself_after_a_power_cut(pair, rank):
    until(lambda: "python3" in pair[1].sh(f"ss -tnp state established dst {pair[0].host.address}"), what="the tether")
    time.sleep(5)  # with nothing left to send, no rank hears of the other's end
    pair[rank].host.vanish()
    pair[rank].host.boot()
    until(lambda: answerer(pair) == "b1", 600)
    assert_both_run(pair, "b1")
