"""Why an engine died, by its log: the lines that tell, what to do, and whether other weights would meet it too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .log import LOADING, host_pools, pattern, phase, shows
from .traits import Sign


class Cause(Enum):
    FLAG = "a wrong flag"
    KERNEL = "a missing kernel"
    MEMORY = "too little memory"


class Diagnosis(NamedTuple):
    cause: Cause | None  # None: dummy weights may be to blame
    quote: str  # the engine's own words


# The line that ends a traceback, or argparse's. The exceptions that SGLang survives are logged inside a sentence.
_EXCEPTION = r"[\w.]*(?:Error|Exception|OutOfResources)(?:: .*|$)"
_USAGE_ERROR = r"(?:sglang serve|launch_server\.py): error: .*"
_FATAL = rf"(?:^|{pattern(Sign.EXCEPTION_FOLLOWS).pattern})(?:\[rank\d+\]: )?({_EXCEPTION}|{_USAGE_ERROR})"
_DUMMY = r"(?i)dummy|load[-_ ]format"
_FLAG_CODE = r'File ".*/(server_args[^/]*\.py|arg_groups/.*)", line'
_ROUTINE = (Sign.ROUTINE, Sign.WORKING, Sign.POLL_FAILED)
_MEMORY = (Sign.POOLS_TOO_SMALL, Sign.CARD_FULL, Sign.HOST_FULL, Sign.HOST_POOL_TOO_LARGE, Sign.HOST_POOL_TOO_SMALL)

_MORE_CARDS = "give the service more GPU memory or a quantized checkpoint"
_CACHE_SHARE = "sglang_cache_host_memory_gb, or the service's cache.host_memory_gb"
_SMALLER_CACHE = f"The host's memory is short, not the card's. Lower {_CACHE_SHARE}"
_FREE_THE_HOST = "The host's memory is short, not the card's. Free some, or lower MAX_JOBS in env if it was compiling"


def _fatal(log: Sequence[str]) -> list[tuple[int, str]]:
    found = []
    for index, line in enumerate(log):
        if match := re.search(_FATAL, line):
            found.append((index, match[1]))
    return found


def _own_errors(log: Sequence[str]) -> list[tuple[int, str]]:
    """The index and the text of each exception that is not just the echo of an earlier one."""
    return [(index, text) for index, text in _fatal(log) if not shows(text, Sign.AFTERMATH)]


def telling_lines(log: Sequence[str], or_last: bool) -> list[str]:
    """The errors in a log, once each. With `or_last`, its lines that are not routine if it has none."""
    errors = {index for index, _text in _own_errors(log)}
    errors |= {index + 1 for index in errors if log[index].rstrip().endswith(":")}  # the message has its own line
    unusual = {index: line for index, line in enumerate(log) if not shows(line, *_ROUTINE)}
    found = [
        line for index, line in unusual.items() if index in errors or shows(line, Sign.ALARM, Sign.KILLED_FOR_MEMORY)
    ]
    if not found and or_last:
        found = list(unusual.values())
    return list({re.sub(r"^\[.*?\]:? ", "", line): line for line in found}.values())  # ranks repeat each other


def diagnose(log: Sequence[str]) -> Diagnosis:
    """Judge by the last exception that is not just the echo of an earlier one."""
    if _was_killed(log):
        return Diagnosis(Cause.MEMORY, "The kernel killed the engine, because the host ran out of memory.")
    own = _own_errors(log)
    if not own:
        echoes = _fatal(log)
        return Diagnosis(None, echoes[-1][1] if echoes else "Its log shows no error.")
    end, text = own[-1]
    if text.strip().endswith(":"):  # the message has its own line
        text = " ".join([text.strip(), *log[end + 1 : end + 2]])
    start = max((n for n in range(end) if "Traceback (most recent call last)" in log[n]), default=end)
    frames = [line for line in log[start:end] if line.lstrip().startswith("File ")]
    if re.search(_DUMMY, text) or any("initialize_dummy_weights" in frame for frame in frames):
        return Diagnosis(None, text)
    if shows(text, *_MEMORY):
        return Diagnosis(Cause.MEMORY, text)
    if shows(text, Sign.NO_KERNEL):
        return Diagnosis(Cause.KERNEL, text)
    refused = text.startswith(("ValueError", "AssertionError")) and frames and re.search(_FLAG_CODE, frames[-1])
    if refused or shows(text, Sign.WRONG_FLAG):
        return Diagnosis(Cause.FLAG, text)
    return Diagnosis(None, text)


def advice(log: Sequence[str]) -> str:
    """What to do about an engine's death, with no full stop."""
    cause, quote = diagnose(log)
    if cause is Cause.MEMORY:
        return _for_memory(quote, log)
    if cause is Cause.KERNEL:
        return "Choose an engine version or a backend that has kernels for this card"
    if cause is Cause.FLAG:
        return "Correct the flag in the service's args"
    return "Find the cause in its log, correct the service"


def _for_memory(error: str, log: Sequence[str]) -> str:
    """The fraction is for weights and pools, and the rest of a card for graphs and activations. Either can be short."""
    if _was_killed(log) or shows(error, Sign.HOST_FULL):
        return _SMALLER_CACHE if host_pools(log) else _FREE_THE_HOST
    if shows(error, Sign.HOST_POOL_TOO_LARGE):
        return _SMALLER_CACHE
    if shows(error, Sign.HOST_POOL_TOO_SMALL):
        return f"The host cache must be larger than the card's pool. Raise {_CACHE_SHARE}"
    if shows(error, Sign.POOLS_TOO_SMALL):
        return f"The weights leave too little for the cache. Raise mem-fraction-static, or {_MORE_CARDS}"
    if phase(log).startswith(LOADING):
        return f"The weights do not fit on the card. Free it of other programs, or {_MORE_CARDS}"
    return f"The card has too little left beside the cache. Lower mem-fraction-static, or {_MORE_CARDS}"


def _was_killed(log: Sequence[str]) -> bool:
    return any(shows(line, Sign.KILLED_FOR_MEMORY) for line in log)
