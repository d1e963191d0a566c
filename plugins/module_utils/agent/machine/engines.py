"""Questions to a real engine on loopback."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from ...base.errors import HearthError
from ...base.system import http
from ...model.release import Release, StoredRelease, url_of
from ...model.target import Target
from ...proof.gates import catalog, probe
from ...proof.load import run_round
from ...sglang.resolved.api import read
from .servers import key

_TOKEN_COUNTER = re.compile(rb"^\w+:(?:generation|prompt|realtime)_tokens_total\S* (\S+)$", re.M)

warm_up, alive, run_gate, load = probe.warm_up, probe.alive, catalog.run_gate, run_round


def _get(release: Release, path: str, timeout: float = 5) -> tuple[int, bytes]:
    """Status and body; status 0 when there was no answer."""
    try:
        reply = http.ask(url_of(release) + path, key(release), timeout)
    except http.Unreachable:
        return 0, b""
    return reply.status, reply.body


def is_ready(release: Release) -> bool:
    status, _body = _get(release, "/health", timeout=25)
    return status == 200 or (status == 404 and _get(release, "/v1/models")[0] == 200)


def context_length(release: Release) -> int | None:
    try:
        models = json.loads(_get(release, "/v1/models", timeout=30)[1])["data"]
        return next(int(model["max_model_len"]) for model in models if model["id"] == release.served_name)
    except (ValueError, KeyError, TypeError, StopIteration):
        return None


def token_counters(release: Release) -> list[bytes]:
    return _TOKEN_COUNTER.findall(_get(release, "/metrics")[1])


def resolved(release: Release) -> dict[str, Any]:
    found = read(url_of(release), key(release))
    if release.gpu_share:  # it follows the order of starting
        found.pop("mem_fraction_static", None)
    return found


def answers(target: Target, timeout: float, halfway: Callable[[], None]) -> bool:
    """Whether `alive` passes. If half the time goes by with no answer, `halfway` is called then."""
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(alive, target, timeout)
        if not wait([asked], timeout / 2).done:
            halfway()
        return bool(asked.result()["passed"])


def _command(release: StoredRelease, path: str, body: dict[str, Any], timeout: float) -> None:
    try:
        status = http.ask(url_of(release) + path, release.key, timeout, body).status
    except http.Unreachable as error:
        raise HearthError(f"{path} gave no answer within {timeout:.0f} s: {error}.") from None
    if status != 200:
        raise HearthError(f"{path} answered with status {status}.")


def becomes_idle(release: StoredRelease) -> bool:
    """A flush waits for what a sleep asserts, the hierarchical cache's transfers included, but fails without harm."""
    try:
        _command(release, "/flush_cache?timeout=10", {}, 20)
    except HearthError:
        return False
    return True


def sleep(release: StoredRelease, tags: Sequence[str], timeout: float) -> None:
    _command(release, "/release_memory_occupation", {"tags": list(tags)}, timeout)


def wake(release: StoredRelease, tags: Sequence[str], timeout: float) -> None:
    _command(release, "/resume_memory_occupation", {"tags": list(tags)}, timeout)
