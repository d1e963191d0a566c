"""Callers whose network goes away, so that they never say goodbye."""

import ctypes
import socket
import struct
from contextlib import closing

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import config

from tests.integration.router.rig import CHAT, running
from tests.integration.router.test_holding import ASK, held, until, wait

SO_ATTACH_FILTER = 26
DROP_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))  # classic BPF: return 0


def vanish(connection):
    """From now on its end acknowledges nothing."""
    connection.sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(DROP_ALL)))


@pytest.fixture(scope="module")
def impatient():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "KEEPALIVE", "1s:1s:1")
        with running() as router:
            yield router


@pytest.mark.parametrize("query", ["hold=1", "hold=1&tokens=2&wait=0.3"], ids=["waiting", "streaming"])
def test_the_engine_loses_its_request_while_a_quiet_caller_keeps_its_own(impatient, engine, query):
    impatient.route({"llm": engine.route()})
    with closing(impatient.connect()) as quiet, closing(impatient.connect()) as gone:
        quiet.request("POST", f"{CHAT}?hold=1", ASK)
        assert engine.held.acquire(timeout=20)
        gone.request("POST", f"{CHAT}?{query}", ASK)
        until(lambda: len(engine.paths) == 2)
        vanish(gone)
        assert engine.hung_up.wait(20)
        engine.release.set()
        assert quiet.getresponse().status == 200


def test_a_held_one_loses_its_place(impatient):
    impatient.route({"llm": None}, held=["llm"])
    with wait(impatient) as gone:
        vanish(gone)
        until(lambda: held(impatient) == 0)
