"""Finding Python's exceptions in an engine's log, and leaving out those that it survived."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .log import pattern, shows
from .traits import Sign

_TRACEBACK = "Traceback (most recent call last)"
_SYSTEMD = r"\S+\.service: "
_RANK = r"(?:\[rank\d+\]: ?)?"
# The line that ends a traceback, or argparse's. Most exceptions that SGLang survives are logged inside a sentence.
_EXCEPTION = r"[\w.]*(?:Error|Exception|OutOfResources)(?:: .*|:?$)"
_USAGE_ERROR = r"(?:sglang serve|launch_server\.py): error: .*"
_HEAD = re.compile(rf"(?:^|{pattern(Sign.EXCEPTION_FOLLOWS).pattern}){_RANK}({_EXCEPTION}|{_USAGE_ERROR})")
# What follows a message: a line of the logger or of systemd, another traceback, or hints that fit any error.
_AFTER_A_MESSAGE = re.compile(
    rf"^\[\d+[-:]\d|^{_SYSTEMD}|^{_RANK}(Traceback |During handling|The above exception|Possible solutions|1\. )"
)
_PROGRESS = (Sign.CONNECTING, Sign.LOADING, Sign.ALLOCATING, Sign.CAPTURING, Sign.WARMING_UP)


class Error(NamedTuple):
    lines: dict[int, str]  # its message, by their place in the log
    frames: list[str]
    start: int  # the place of its traceback's first line

    @property
    def head(self) -> str:
        return next(iter(self.lines.values()))


def errors(log: Sequence[str]) -> list[Error]:
    found: list[Error] = []
    frames: list[str] = []
    start, in_message = None, False
    for index, line in enumerate(log):
        head = _HEAD.search(line)
        if head:
            found.append(Error({index: head[1]}, frames, index if start is None else start))
            frames, start, in_message = [], None, True
        elif _TRACEBACK in line:
            frames, start, in_message = [], index, False
        elif re.match(rf'{_RANK}\s+File "', line):
            frames.append(line)
        elif _AFTER_A_MESSAGE.search(line):
            in_message = False
        elif in_message:
            found[-1].lines[index] = line
    return found


def without_survived(log: Sequence[str]) -> list[str]:
    """The log without the tracebacks that are marked as harmless, or after which the start went on."""
    kept, inside = [], False
    for line in log:
        inside = inside or shows(line, Sign.HARMLESS_BEGINS)
        if not inside:
            kept.append(line)
        inside = inside and not shows(line, Sign.HARMLESS_ENDS)
    ended = next((index for index, line in enumerate(kept) if re.match(_SYSTEMD, line)), None)  # and may start anew
    went_on = max((index for index, line in enumerate(kept[:ended]) if shows(line, *_PROGRESS)), default=0)
    survived: set[int] = set()
    for error in errors(kept):
        ends_a_rank = shows(kept[error.start], Sign.EXCEPTION_FOLLOWS) or kept[error.start].startswith("[rank")
        if max(error.lines) < went_on and not ends_a_rank:  # the other ranks go on for a while
            survived.update(range(error.start, max(error.lines) + 1))
    return [line for index, line in enumerate(kept) if index not in survived]
