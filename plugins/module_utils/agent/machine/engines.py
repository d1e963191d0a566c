"""Questions to a real engine on loopback."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from ...model.release import Release, StoredRelease, url_of
from ...model.target import Target
from ...proof.gates import catalog, probe
from ...proof.load import run_round
from ...proof.warm_up import send_every_kind
from ...sglang.control import Control
from ...sglang.resolved.api import read
from ...sglang.share import steady
from .servers import key

warm_up, alive, run_gate, load = send_every_kind, probe.alive, catalog.run_gate, run_round


def _control(release: Release) -> Control:
    return Control(url_of(release), key(release))


def is_ready(release: Release) -> bool:
    return _control(release).is_ready()


def context_length(release: Release) -> int | None:
    try:
        models = json.loads(_control(release).get("/v1/models", timeout=30)[1])["data"]
        return next(int(model["max_model_len"]) for model in models if model["id"] == release.served_name)
    except (ValueError, KeyError, TypeError, StopIteration):
        return None


def token_counters(release: Release) -> list[bytes]:
    return _control(release).token_counters()


def resolved(release: Release) -> dict[str, Any]:
    found = read(url_of(release), key(release))
    return steady(found) if release.gpu_share else found


def answers(target: Target, timeout: float, halfway: Callable[[], None]) -> bool:
    """Whether `alive` passes. If half the time goes by with no answer, `halfway` is called then."""
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(alive, target, timeout)
        if not wait([asked], timeout / 2).done:
            halfway()
        return bool(asked.result()["passed"])


def becomes_idle(release: StoredRelease) -> bool:
    return _control(release).becomes_idle()


def sleep(release: StoredRelease, tags: Sequence[str], timeout: float) -> None:
    _control(release).sleep(tags, timeout)


def wake(release: StoredRelease, tags: Sequence[str], timeout: float) -> None:
    _control(release).wake(tags, timeout)
