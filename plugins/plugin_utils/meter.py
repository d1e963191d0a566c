"""Progress of builds, downloads and starts, as lines for a person."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping

from ..module_utils.base.progress import human_bytes
from ..module_utils.model.protocol import JobStatus

FIRST_PAUSE, LONGEST_PAUSE = 30.0, 300.0
_FIGURE = re.compile(r"(?<![\w.-])[\d.,]+(?: (?:[kMGT]?B|s|min|h)\b)?")  # with its unit, and not within a name


def human_seconds(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


class RepeatFilter:
    """Lets a line that differs from an earlier one only in its figures through after a pause, which doubles."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._said: dict[str, tuple[float, float]] = {}  # the wording -> when it was said, and the pause after that

    def news(self, lines: Iterable[str]) -> list[str]:
        found, now = [], self._clock()
        for line in lines:
            wording = _FIGURE.sub("", line)
            if wording in self._said:
                when, pause = self._said[wording]
                if now < when + pause:
                    continue
                self._said[wording] = (now, min(2 * pause, LONGEST_PAUSE))
            else:
                self._said[wording] = (now, FIRST_PAUSE)
            found.append(line)
        return found


class Meter:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._repeats = RepeatFilter(clock)
        self._last: dict[str, JobStatus] = {}

    def lines(self, statuses: Mapping[str, JobStatus]) -> list[str]:
        """A line for each job that has just ended, or runs and has news. Rates are since the last call."""
        found = []
        for job, now in statuses.items():
            before, self._last[job] = self._last.get(job, {}), now
            if not now.get("ended"):
                found += self._repeats.news([f"{now['label']}: {_where(now, before)}"])
            elif not before.get("ended"):
                found.append(f"{now['label']}: {now.get('verdict', 'done')}")
        return found


def _where(now: JobStatus, before: JobStatus) -> str:
    done, total, parts = now.get("done", 0), now.get("total", 0), [now["stage"]]
    if done or total:
        parts.append(human_bytes(done) + (f" of {human_bytes(total)}" if total else ""))
    if before.get("stage") == now["stage"] and done > before.get("done", done):
        rate = (done - before["done"]) / (now["time"] - before["time"])
        parts.append(f"{human_bytes(rate)}/s")
        if total > done:
            parts.append(f"{human_seconds((total - done) / rate)} left")
    return ", ".join(parts)
