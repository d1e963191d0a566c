"""The change in progress, its lease, and the lock that lets one process act at a time.

All of it lives under /run: a full disk cannot block a recovery, and a reboot ends any change.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from ..base.errors import HearthError
from ..base.files import locked, read_record, write_record
from ..base.layout import Layout
from ..host.state import Generation

GUARD = "guard"  # the run id of what the host does by itself


@dataclass
class Change:
    run: str
    kind: str  # promotion, rollback or restore
    target: Generation
    steps: list[dict[str, Any]]  # planner steps, each with a title
    attempt: dict[str, Any]  # the evidence so far
    done: int = 0
    cursor: dict[str, Any] = field(default_factory=dict)  # how far a step that has paused has come
    deadline: float = 0  # on the monotonic clock: the end of the lease, or of the wait for approval
    pending: bool = False
    approval_expiry: float = 0  # seconds; 0 when no approval is needed
    idle_gpus: list[str] = field(default_factory=list)
    lives: dict[str, str] = field(default_factory=dict)  # release -> the process that was proven
    failed: dict[str, str] = field(default_factory=dict)  # release -> why
    failed_gates: list[str] = field(default_factory=list)  # releases that loaded, but answered wrongly

    @property
    def emergency(self) -> bool:
        """Going back: only a real completion is waited for, and one release's failure does not stop the others."""
        return self.kind != "promotion"

    def upcoming(self) -> list[dict[str, Any]]:
        """The steps that a run is to do now, numbered: to the end, or to the wait for approval."""
        steps = [{**step, "index": index} for index, step in enumerate(self.steps)][self.done :]
        return steps[: next((n + 1 for n, step in enumerate(steps) if step["action"] == "approve"), None)]

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


def load_change(layout: Layout) -> Change | None:
    record = read_record(layout.run / "change.json")
    if record is None:
        return None
    return Change(**{name: value for name, value in record.items() if name in Change.__dataclass_fields__})


def save_change(layout: Layout, change: Change, seconds: float) -> None:
    """Store the change, and give its run this long to come back."""
    change.deadline = time.monotonic() + seconds
    write_record(layout.run / "change.json", asdict(change), mode=0o600)


def clear_change(layout: Layout) -> None:
    (layout.run / "change.json").unlink(missing_ok=True)


class Busy(HearthError):
    """Another process is acting on this host."""


def busy(change: Change | None) -> Busy:
    if change is None:
        return Busy("Another run is working on this host. Wait for it to end, then run again.")
    step = change.steps[min(change.done, len(change.steps) - 1)]["title"] if change.steps else "finishing"
    return Busy(
        f"Another change is in progress on this host: {change.kind} {change.run}, now at '{step}'. "
        "Wait for it to end, then run again. If its controller is gone, the host takes it back by itself."
    )


def pending_notice(change: Change) -> dict[str, Any]:
    expires = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time.time() + change.seconds_left))
    return {"run": change.run, "generation": change.target["number"], "expires": expires}


@contextmanager
def acting(layout: Layout, patience: float) -> Iterator[None]:
    """Hold the host's lock. A lease cannot lapse meanwhile, since the guard needs the lock to act on it."""
    give_up = time.monotonic() + patience
    if not (layout.run / "lock").exists():
        layout.run.mkdir(parents=True, exist_ok=True)
        (layout.run / "lock").touch(0o600)  # whoever can open it can hold it
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(layout.run / "lock", wait=False))
                break
            except BlockingIOError:
                if time.monotonic() >= give_up:
                    raise busy(load_change(layout)) from None
                time.sleep(0.05)
        yield
