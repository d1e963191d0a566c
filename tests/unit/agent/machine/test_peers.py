"""What needs two hosts is in molecule/fleet and tests/pair."""

import socket
import struct
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import peers
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine.tether import Tether
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions.lifecycle import node_environment
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import note_observed

from tests.rig.machine import until
from tests.unit.agent.samples import machine_in, release

NO_NAME = "a..b"  # refused before any name server is asked


def node(host, **env):
    return release(id="big-1", shield=1, env=env, cluster={"hosts": ["a", "b"], "rank": 1, "address": f"{host}:20000"})


@pytest.mark.parametrize(
    "release", [release(), node("127.0.0.1"), node("[::1]"), node(NO_NAME, GLOO_SOCKET_IFNAME="ib0")]
)
def test_one_host_and_the_users_own_choice_are_left_alone(release):
    assert peers.node_environment(release) == {}


def test_with_no_way_to_the_others_a_start_uses_the_last_ones_answer(tmp_path):
    machine, last = machine_in(tmp_path), {"GLOO_SOCKET_IFNAME": "eth1"}
    with pytest.raises(HearthError, match="Set sglang_node_address"):
        peers.node_environment(node(NO_NAME))
    assert node_environment(machine, node(NO_NAME)) == {}
    note_observed(machine, "big-1", {"node_environment": last})
    assert node_environment(machine, node(NO_NAME)) == last


@pytest.fixture
def rank_1(monkeypatch):
    """Its way to the others is from 192.0.2.2. Nothing is sent."""
    monkeypatch.setattr(peers, "_address_towards", lambda _name: "192.0.2.2")
    monkeypatch.setattr(peers, "run", lambda _words: SimpleNamespace(stdout="2: eth1 inet 192.0.2.2/24"))
    return lambda *addresses, **env: peers.node_environment(replace(node("192.0.2.1", **env), peers=list(addresses)))


def test_a_rank_lets_in_the_models_hosts(rank_1):
    expected = "127.0.0.1,192.0.2.1,192.0.2.2"
    assert rank_1("192.0.2.1", "192.0.2.2")[peers.PEERS] == expected
    assert rank_1("192.0.2.1", "localhost", GLOO_SOCKET_IFNAME="ib0")[peers.PEERS] == expected
    assert peers.PEERS not in rank_1("192.0.2.1", "192.0.2.9", SGLANG_ZMQ_ALLOWED_PEERS="192.0.2.7")


def test_a_rank_that_would_be_shut_out_is_refused_before_it_starts(rank_1):
    with pytest.raises(HearthError, match=r"only 192.0.2.9, and this host connects from 192.0.2.2"):
        rank_1("192.0.2.1", "192.0.2.9")
    with pytest.raises(HearthError, match=r"connects from 192.0.2.2 and 192.0.2.50"):
        rank_1("192.0.2.1", "192.0.2.2", SGLANG_HOST_IP="192.0.2.50")
    with pytest.raises(HearthError, match=r"The address of a, a..b, means nothing here"):
        rank_1(NO_NAME, "192.0.2.2")


def test_a_tether_snaps_on_a_reset_and_not_on_an_orderly_end():
    with socket.socket() as store:
        store.bind(("127.0.0.1", 0))
        tether = Tether(*store.getsockname())
        assert not tether.snapped() and tether.connection is None  # rank 0 is not up yet
        store.listen()
        assert not tether.snapped() and not tether.snapped()

        first = tether.connection
        store.accept()[0].close()
        until(lambda: tether.snapped() or tether.connection is not first, 5)
        assert not tether.snapped()

        with store.accept()[0] as second:
            second.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        until(tether.snapped, 5)
        assert tether.snapped()  # until the watchdog has acted
