"""Reading an engine's log. The words themselves are in traits.py."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache

from .traits import LINES, Sign

COMPILING, LOADING = "compiling kernels", "loading weights"
_PHASES = {
    Sign.CONNECTING: "connecting its workers",
    Sign.LOADING: LOADING,
    Sign.ALLOCATING: "allocating the cache",
    Sign.HOST_POOL: "allocating the cache",
    Sign.COMPILING: COMPILING,
    Sign.CAPTURING: "capturing graphs",
    Sign.WARMING_UP: "warming up",
}
_OUR_POLLS = r'"GET /(health|v1/models|metrics)'


@cache
def pattern(sign: Sign) -> re.Pattern[str]:
    return re.compile("|".join(line.pattern for line in LINES if line.sign is sign))


def shows(text: str, *signs: Sign) -> bool:
    return any(pattern(sign).search(text) for sign in signs)


def _values(log: Iterable[str], sign: Sign) -> list[str]:
    found = filter(None, map(pattern(sign).search, log))
    return [match[match.lastindex] for match in found if match.lastindex]


def phase(log: Sequence[str]) -> str:
    """What an engine that is starting was last busy with."""
    for line in reversed(log):
        for sign, name in _PHASES.items():
            if shows(line, sign):
                done = _values([line], Sign.LOADING)
                return f"{name} ({done[0]})" if done else name
    return "setting up"


def host_pools(log: Iterable[str]) -> list[float]:
    """The GB of each pool of the hierarchical cache that each rank has allocated."""
    return [float(size) for size in _values(log, Sign.HOST_POOL)]


def requests_awaited(log: Iterable[str]) -> int:
    """How many requests an engine that is stopping last said that it waits for."""
    counts = _values(log, Sign.DRAINING)
    return int(counts[-1]) if counts else 0


def shows_work(line: str) -> bool:
    return shows(line, Sign.WORKING)


def is_complaint_of_a_poll(line: str) -> bool:
    """An engine that hangs logs one for each of our polls, which is no progress."""
    return shows(line, Sign.POLL_FAILED)


def is_our_poll(line: str) -> bool:
    return re.search(_OUR_POLLS, line) is not None
