"""What the router costs: the same requests sent to a paced engine directly and through real nginx, in turns."""

from __future__ import annotations

import http.client
import json
import mmap
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import pairwise, takewhile
from typing import Any

from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import Settings
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.sources import read_sources

from tests.doubles.echo_engine import EchoEngine
from tests.integration.router.rig import CHAT, Router, running
from tests.integration.router.shapes import REFUSED, SHAPES

# Qwen3.8-27B FP8 on one RTX PRO 6000 at 4K prompt tokens, as its operator reported it.
FIRST_TOKEN_SECONDS, TOKENS_PER_SECOND, PROMPT_BYTES = 0.577, 111.4, 16_000
KEY, LARGEST_BODY, TRIES = "benchmark", Settings.max_body_mb << 20, 3
Timer = Callable[[http.client.HTTPConnection], tuple[float, ...]]


def measure() -> list[dict[str, Any]]:
    with EchoEngine() as engine, running(api_keys=[KEY]) as router:
        router.route({"llm": engine.route()})
        ports = engine.server_port, router.port
        direct, routed = _medians(ports, _stream, 9)
        first, rate = routed[0] / direct[0], routed[1] / direct[1]
        rows = [
            _row("first token", first, "at most 1.02", first <= 1.02, f"{routed[0]:.4f} s against {direct[0]:.4f} s"),
            _row("stream rate", rate, "at least 0.98", rate >= 0.98, f"{routed[1]:.1f} against {direct[1]:.1f} tok/s"),
        ]
        image, code = "A" * 10_000_000, 'print("a line of code", x)\n' * 333_333
        for name, text, rounds in (("1 KB", "a" * 1000, 201), ("10 MB image", image, 11), ("10 MB of code", code, 11)):
            (alone,), (through,) = _medians(ports, _whole(_body(text)), rounds)
            detail = f"{through * 1000:.1f} ms against {alone * 1000:.1f} ms"
            added, bounded = (through - alone) * 1000, text is code
            target = "under 60" if bounded else "reported"
            rows.append(_row(f"added ms, {name}", added, target, added < 60 or not bounded, detail))
        rows.append(_among_many_callers(router, ports))
        with _memory_kept(10 * LARGEST_BODY):
            for name, make in SHAPES.items():
                rows += _worst_case(engine, name, make(LARGEST_BODY))
    return rows


def _among_many_callers(router: Router, ports: tuple[int, int]) -> dict[str, Any]:
    others = [{"name": f"caller-{number}", "key": f"key{number}", "aliases": ["llm"]} for number in range(199)]
    router.set_keys([*others, {"name": "measured", "key": KEY, "aliases": ["llm"], "max_requests": 8}])
    (alone,), (through,) = _medians(ports, _whole(_body("a" * 1000)), 201)
    detail = f"{through * 1000:.1f} ms against {alone * 1000:.1f} ms"
    return _row("added ms, 1 KB, 200 named keys", (through - alone) * 1000, "reported", True, detail)


def _worst_case(engine: EchoEngine, name: str, body: bytes) -> list[dict[str, Any]]:
    """A pause of the router's own making comes in every try. One that the machine makes does not."""
    multiples: list[float] = []
    pauses: list[float] = []
    while len(pauses) < TRIES and all(each > 100 for each in pauses):
        multiple, pause = _strain(engine, body, 400 if name == REFUSED else 200)
        multiples.append(multiple)
        pauses.append(pause)
    times, pause, tries = max(multiples), min(pauses), [round(each, 1) for each in pauses]
    return [
        _row(f"memory, {name}", times, "at most 4", times <= 4, "times a body of the largest size"),
        _row(f"pause, {name}", pause, "at most 100", pause <= 100, f"ms, of a stream on the same worker: {tries}"),
    ]


def _strain(engine: EchoEngine, body: bytes, status: int) -> tuple[float, float]:
    """What a body takes of a new router's memory, as a multiple, and the longest pause of a stream meanwhile."""
    sources = read_sources()
    sources["nginx.conf"] = re.sub(r"worker_processes \d+", "worker_processes 1", sources["nginx.conf"])
    over = threading.Event()
    with running(sources=sources) as router, closing(router.connect()) as other, ThreadPoolExecutor() as pool:
        router.route({"llm": engine.route()})
        stream = _post(other, "tokens=1000000&gap=0.002", _body(""))
        before = router.peak_bytes()
        arrivals = pool.submit(lambda: [time.perf_counter() for _ in takewhile(lambda _: not over.is_set(), stream)])
        try:
            reply = router.call(body=body)
            time.sleep(0.2)  # freeing it takes time too
        finally:
            over.set()
        if reply.status != status:
            raise RuntimeError(f"status {reply.status}: {reply.body!r}")
        return (router.peak_bytes() - before) / len(body), 1000 * max(b - a for a, b in pairwise(arrivals.result()))


@contextmanager
def _memory_kept(size: int) -> Iterator[None]:
    """This much free memory that a virtual machine cannot give to its hypervisor, from which it comes back slowly.

    Linux gives away only free blocks of 2 MiB, and uses smaller ones first. So one page in 64 stays taken.
    """
    stride = 64 * mmap.PAGESIZE
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)
        for start in range(0, size, stride):
            memory.madvise(mmap.MADV_DONTNEED, start, stride - mmap.PAGESIZE)
        yield


def _row(name: str, value: float, target: str, ok: bool, detail: str) -> dict[str, Any]:
    return {"name": f"router: {name}", "value": round(value, 4), "target": target, "ok": ok, "detail": detail}


def _medians(ports: tuple[int, int], timer: Timer, rounds: int) -> list[list[float]]:
    with (
        closing(http.client.HTTPConnection("127.0.0.1", ports[0], timeout=60)) as direct,
        closing(http.client.HTTPConnection("127.0.0.1", ports[1], timeout=60)) as routed,
    ):
        turns = [(timer(direct), timer(routed)) for _ in range(rounds)]
    return [[statistics.median(figure) for figure in zip(*side)] for side in zip(*turns)]


def _body(text: str) -> bytes:
    return json.dumps({"messages": [{"role": "user", "content": text}], "model": "llm"}).encode()


def _post(connection: http.client.HTTPConnection, query: str, body: bytes) -> http.client.HTTPResponse:
    connection.request("POST", f"{CHAT}?{query}", body, {"Authorization": f"Bearer {KEY}"})
    reply = connection.getresponse()
    if reply.status != 200:
        raise RuntimeError(f"status {reply.status}: {reply.read()!r}")
    return reply


def _stream(connection: http.client.HTTPConnection) -> tuple[float, float]:
    query = f"wait={FIRST_TOKEN_SECONDS}&tokens=100&gap={1 / TOKENS_PER_SECOND}"
    started = time.perf_counter()
    reply = _post(connection, query, _body("a" * PROMPT_BYTES))
    arrivals = [time.perf_counter() for line in reply if line.startswith(b"data: {")]
    return arrivals[0] - started, (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def _whole(body: bytes) -> Timer:
    def timer(connection: http.client.HTTPConnection) -> tuple[float]:
        started = time.perf_counter()
        _post(connection, "", body).read()
        return (time.perf_counter() - started,)

    return timer
