"""Coding agents' traffic through each way of spreading it over four engines. It needs only the standard library.

The conversations together overflow one engine's cache, and a quarter of them fit. No request has a session header.
"""

from __future__ import annotations

import http.client
import itertools
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

from tests.integration.router.balancing import balancing
from tests.integration.router.rig import CHAT, free_port, running

CONVERSATIONS, TURNS = 40, 20
# Shares of one engine's pool, which make each conversation end at about a twelfth of it.
OPENING, TURN = 0.02, 0.003
ANSWER_TOKENS = 16
WORDS = ("the", "of", "and", "to", "in", "is", "that", "for", "it", "as", "was", "with", "be", "by", "on", "not")


def call(port, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        text = body and json.dumps(body)
        connection.request("POST" if body else "GET", path, text, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read()


def text(chance, tokens):
    return " ".join(chance.choices(WORDS, k=int(tokens)))


def drive(ports, model, pool, seed, related):
    """Requests go to the ports in turn. Unless they are `related`, no two share a prefix."""
    port, opening = itertools.cycle(ports), text(random.Random(seed), pool * OPENING)

    def converse(number):
        chance, usages = random.Random(f"{seed} {number}"), []
        messages = [{"role": "system", "content": opening}]
        for _turn in range(TURNS if related else TURNS // 2):
            messages.append({"role": "user", "content": text(chance, pool * TURN)})
            if not related:
                messages = [{"role": "user", "content": text(chance, pool * OPENING)}]
            body = {"model": model, "messages": messages, "max_tokens": ANSWER_TOKENS, "ignore_eos": True}
            status, answer = call(next(port), CHAT, body)
            assert status == 200, answer
            reply = json.loads(answer)
            usages.append(reply["usage"])
            messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"] or ""})
        return usages

    began = time.monotonic()
    with ThreadPoolExecutor(CONVERSATIONS) as callers:
        usages = list(itertools.chain(*callers.map(converse, range(CONVERSATIONS))))
    cached = sum((each.get("prompt_tokens_details") or {}).get("cached_tokens", 0) for each in usages)
    return {
        "requests_a_second": round(len(usages) / (time.monotonic() - began), 2),
        "cached": round(cached / sum(each["prompt_tokens"] for each in usages), 3),
    }


@contextmanager
def gateway(program, routes):
    """SGLang's gateway with its cache-aware policy, straight in front of the engines. Yields its port."""
    port = free_port()
    command = [program, "launch", "--host", "127.0.0.1", "--port", str(port), "--policy", "cache_aware"]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(free_port()), "--log-level", "error"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            _until(lambda: call(port, "/workers")[0] == 200)
            for route in routes:
                worker = {"url": f"http://127.0.0.1:{route['port']}", "api_key": route["key"]}
                status, answer = call(port, "/workers", worker)
                assert status < 300, answer
            _until(lambda: _healthy_workers(port) == len(routes))
            yield port
        finally:
            process.kill()


def _healthy_workers(port):
    return sum(worker["is_healthy"] for worker in json.loads(call(port, "/workers")[1])["workers"])


def _until(condition):
    deadline = time.monotonic() + 120
    while True:
        with suppress(ConnectionError):
            if condition():
                return
        assert time.monotonic() < deadline, "The gateway did not come up with all of its engines."
        time.sleep(0.2)


def compare(routes, pool, gateway_program=None):
    """The figures of each front, for agents and for unrelated requests. `routes` lead to engines of one served name."""
    model, figures = routes[0]["served_name"], {}
    with ExitStack() as stack:
        routers = {f"h{number}": stack.enter_context(running()) for number in range(len(routes))}
        for router, route in zip(routers.values(), routes):
            router.route({model: route})
        balancer = stack.enter_context(balancing(routers))
        balancer.await_ready(model, list(routers))
        fronts = {"round robin": [router.port for router in routers.values()], "balancer": [balancer.port]}
        if gateway_program:
            fronts["gateway"] = [stack.enter_context(gateway(gateway_program, routes))]
        for front, ports in fronts.items():  # each has texts of its own, and so finds nothing of another's cached
            figures[front] = {
                "unrelated": drive(ports, model, pool, f"{front} unrelated", related=False),
                "agents": drive(ports, model, pool, f"{front} agents", related=True),
            }
    return figures
