"""Streams, hang-ups, limits, and changes under load."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import openai
import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import api

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.rig import CHAT, running

ASK = b'{"model":"llm"}'
BODIES = pytest.mark.parametrize("wrap", [bytes, lambda body: iter([body])], ids=["sized", "chunked"])


def hold(router, engine, body=ASK, query="hold=1", key=""):
    """A connection whose request is now waiting in the engine."""
    connection = router.connect()
    connection.request("POST", f"{CHAT}?{query}", body, {"Authorization": f"Bearer {key}"})
    assert engine.held.acquire(timeout=20)
    return closing(connection)


@BODIES
def test_a_token_arrives_before_the_next_is_made(router, engine, wrap):
    with hold(router, engine, wrap(ASK), "tokens=2&hold=1") as connection:
        reply = connection.getresponse()
        assert reply.readline().startswith(b"data: {")
        router.route({"llm": None})
        engine.release.set()
        assert reply.read().endswith(b"data: [DONE]\n\n")


@BODIES
@pytest.mark.parametrize("query", ["hold=1", "tokens=2&hold=1"], ids=["before the answer", "mid-stream"])
def test_hanging_up_frees_the_engine(router, engine, wrap, query):
    with hold(router, engine, wrap(ASK), query):
        assert not engine.hung_up.is_set()
    assert engine.hung_up.wait(10)


def test_a_slow_upload_goes_to_the_owner_at_its_end(router):
    with EchoEngine("green") as green:

        def body():
            yield ASK[:-1]
            time.sleep(0.1)
            router.route({"llm": green.route()})
            yield ASK[-1:]

        assert router.call(body=body(), Content_Length=str(len(ASK))).json["engine"] == "green"


def test_admission_limits(engine):
    large = json.dumps({"model": "llm", "image": "A" * (1 << 20)}).encode()
    limits = {"max_requests": 3, "max_large_requests": 1, "max_requests_per_key": 2}

    def status(body, key):
        """nginx frees a request's place just after its last byte, so wait for that."""
        with closing(router.connect()) as connection:
            connection.request("POST", CHAT, body, {"Authorization": f"Bearer {key}"})
            reply = connection.getresponse()
            reply.read()
            settled(connection)
            return reply.status

    def settled(connection):
        """A connection's next request is read only once the one before is over."""
        connection.request("GET", "/health")
        connection.getresponse().read()

    with running(api_keys=["a", "b"], **limits) as router, ExitStack() as held:
        router.route({"llm": engine.route()})
        held.enter_context(hold(router, engine, large, key="a"))
        assert [status(body, "b") for body in (large, iter([large]), iter([ASK]))] == [429, 429, 200]
        held.enter_context(hold(router, engine, iter([ASK]), key="a"))
        assert [status(ASK, key) for key in "ab"] == [429, 200]
        last = held.enter_context(hold(router, engine, key="b"))
        refused = router.call(body=ASK, key="b")
        assert (refused.refusal, refused.headers["Retry-After"]) == ((429, "too_many_requests"), "5")
        assert router.call("/health").status == 200
        assert status(large, api.local_target(router.layout)["api_key"]) == 200
        engine.release.set()
        last.getresponse().read()
        settled(last)
        assert status(ASK, "b") == 200


def test_switches_holds_and_key_rotation_fail_no_request(router, engine):
    switches, clients = 30, 6
    stop, key, using, answered = threading.Event(), ["key-0"], {}, {}

    def work(number):
        """Raises at the first failure. Connections are kept alive, and nothing is retried."""
        counts = Counter()
        url, plain = f"http://127.0.0.1:{router.port}/v1", openai.DefaultHttpxClient(verify=False)  # loads no CAs
        with openai.OpenAI(base_url=url, api_key=key[0], max_retries=0, http_client=plain) as client:
            while not stop.is_set():
                client.api_key = using[number] = key[0]
                ask = {"model": "llm", "messages": []}
                if number % 2:
                    chunks = client.chat.completions.create(**ask, stream=True, extra_query={"tokens": 5, "gap": 0.004})
                    owners = [chunk.model for chunk in chunks]
                    assert owners == owners[:1] * 5
                    answered[number] = owners[0]
                else:
                    answered[number] = client.chat.completions.create(**ask).engine
                counts[answered[number]] += 1
        return counts

    router.set_keys(key)
    with EchoEngine("green") as green, ThreadPoolExecutor(clients) as pool:
        workers = [pool.submit(work, number) for number in range(clients)]
        try:
            for turn in range(1, switches + 1):
                owner = (engine, green)[turn % 2]
                router.set_keys([key[0], f"key-{turn}"])
                key[0] = f"key-{turn}"
                if turn % 3 == 0:
                    router.route({"llm": None}, held=["llm"])
                    time.sleep(0.05)
                router.route({"llm": owner.route()})
                deadline = time.monotonic() + 30
                while any((using.get(each), answered.get(each)) != (key[0], owner.name) for each in range(clients)):
                    assert not [worker.result() for worker in workers if worker.done()]
                    assert time.monotonic() < deadline
                    time.sleep(0.005)
                router.set_keys(key)
        finally:
            stop.set()
        total = sum((worker.result() for worker in workers), Counter())
    print(f"{total.total()} requests over {switches} switches and rotations")
    assert min(total["blue"], total["green"]) >= clients * switches / 2
    assert router.call(body=ASK, key="key-0").status == 401
