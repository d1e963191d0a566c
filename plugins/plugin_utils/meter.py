"""Progress of builds and downloads, as lines for a person."""

from __future__ import annotations

from collections.abc import Mapping

from ..module_utils.base.progress import human_bytes
from ..module_utils.model.protocol import JobStatus


def human_seconds(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


class Meter:
    def __init__(self) -> None:
        self._last: dict[str, JobStatus] = {}

    def lines(self, statuses: Mapping[str, JobStatus]) -> list[str]:
        """One line for each job that is running or has just ended. Rates are since the last call."""
        found = []
        for job, now in statuses.items():
            before, self._last[job] = self._last.get(job, {}), now
            if not before.get("ended"):
                state = now.get("verdict", "done") if now.get("ended") else _where(now, before)
                found.append(f"{now['label']}: {state}")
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
