"""Why an engine died, by its log: the lines that tell, what to do, and whether other weights would meet it too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .log import LOADING, host_pools, phase, shows
from .tracebacks import Error, errors, without_survived
from .traits import Sign


class Cause(Enum):
    FLAG = "a wrong flag"
    KERNEL = "a missing kernel"
    COMPILER = "a kernel that does not compile"
    MEMORY = "too little memory"
    MODEL = "a model that this engine cannot load"
    HOST = "a fault of the host"


class Diagnosis(NamedTuple):
    cause: Cause | None  # None: dummy weights may be to blame
    quote: str  # the engine's own words


_DUMMY = r"(?i)dummy|load[-_ ]format"
_FLAG_CODE = r'/(server_args[^/]*\.py|arg_groups/.*)", line'
# The code that reads the small files, and that which lays a model out before any weight has a value.
_BEFORE_WEIGHTS = (
    r'/(transformers|tokenizers|configs|hf_transformers\w*)(/.*|\.py)", line|in (_initialize_model|create_weights)$'
)
_ROUTINE = (Sign.ROUTINE, Sign.WORKING, Sign.POLL_FAILED)

_MORE_CARDS = "give the service more GPU memory or a quantized checkpoint"
_CACHE_SHARE = "sglang_cache_host_memory_gb, or the service's cache.host_memory_gb"
_SMALLER_CACHE = f"The host's memory is short, not the card's. Lower {_CACHE_SHARE}"
_FREE_THE_HOST = "The host's memory is short, not the card's. Free some, or lower MAX_JOBS in env if it was compiling"
_KILLED = "Something killed it, most often the kernel when the host's memory is short. See `journalctl -k`, free some"
_CORRECT_THE_FLAG = "Correct the flag in the service's args"
_OTHER_ENGINE = "Choose an engine version that knows this model, or a newer transformers in engine.packages"

# The first sign that an error shows decides.
_CURES: dict[Sign, tuple[Cause | None, str]] = {
    Sign.NO_WEIGHTS: (None, "The checkpoint lacks the files that SGLang loads. Check load-format and the revision"),
    Sign.COMPILER_KILLED: (Cause.MEMORY, "The host's memory ran out under the compiler. Lower MAX_JOBS in env"),
    Sign.SHARED_MEMORY_FULL: (Cause.HOST, "The host's shared memory is full. Free or enlarge /dev/shm"),
    Sign.DISK_FULL: (Cause.HOST, "A disk is full. Free some space, as prune.yml does"),
    Sign.HOST_POOL_UNPINNED: (Cause.MEMORY, f"The driver cannot pin a host cache of this size. Lower {_CACHE_SHARE}"),
    Sign.HOST_POOL_TOO_LARGE: (Cause.MEMORY, _SMALLER_CACHE),
    Sign.HOST_POOL_TOO_SMALL: (
        Cause.MEMORY,
        f"The host cache must be larger than the card's pool. Raise {_CACHE_SHARE}",
    ),
    Sign.POOLS_TOO_SMALL: (
        Cause.MEMORY,
        f"The weights leave too little for the cache. Raise mem-fraction-static, or {_MORE_CARDS}",
    ),
    Sign.HOST_FULL: (Cause.MEMORY, _FREE_THE_HOST),
    Sign.CARD_FULL: (
        Cause.MEMORY,
        f"The card has too little left beside the cache. Lower mem-fraction-static, or {_MORE_CARDS}",
    ),
    Sign.CARDS_UNEQUAL: (Cause.MEMORY, "Its cards have unequal memory free. Stop what else uses them, or name others"),
    Sign.NO_DRIVER: (Cause.HOST, "The driver is too old, or has lost a card. Check nvidia-smi, mend the driver"),
    Sign.NO_KERNEL: (Cause.KERNEL, "Choose an engine version or a backend that has kernels for this card"),
    Sign.COMPILER_FAILED: (
        Cause.COMPILER,
        "Give the host a whole CUDA toolkit that suits its g++ and the engine (cuda_version, cuda_source)",
    ),
    Sign.OWN_CODE: (Cause.FLAG, "If you trust the model's own code, set trust-remote-code: true in args"),
    Sign.UNKNOWN_MODEL: (Cause.MODEL, _OTHER_ENGINE),
    Sign.NO_MODULE: (Cause.MODEL, "Add the package to engine.packages, at a version that suits the engine"),
    Sign.UNDIVIDED: (Cause.FLAG, "The model cannot be split so. Lower tp-size, or set ep-size if it has experts"),
    Sign.WRONG_FLAG: (Cause.FLAG, _CORRECT_THE_FLAG),
    Sign.WRONG_VALUES: (None, "Try another backend or quantization, or another edition of the checkpoint"),
    Sign.UNSUPPORTED: (Cause.FLAG, "Change the backend or the flag that it names, or the engine's version"),
}
_UNKNOWN = (None, "Find the cause in its log, correct the service")


def telling_lines(log: Sequence[str], or_last: bool) -> list[str]:
    """The errors in a log, once each. With `or_last`, its lines that are not routine if it has none."""
    log = without_survived(log)
    told: set[int] = set()
    for error in _own(log) or (errors(log) if or_last else []):
        told.update(_telling(error))
    unusual = {index: line for index, line in enumerate(log) if not shows(line, *_ROUTINE)}
    found = [
        line for index, line in unusual.items() if index in told or shows(line, Sign.ALARM, Sign.KILLED_FOR_MEMORY)
    ]
    if not found and or_last:
        found = list(unusual.values())
    return list({re.sub(r"^\[.*?\]:? ", "", line): line for line in found}.values())  # ranks repeat each other


def diagnose(log: Sequence[str]) -> Diagnosis:
    cause, quote, _cure = _judge(log)
    return Diagnosis(cause, quote)


def advice(log: Sequence[str]) -> str:
    """What to do about an engine's death, with no full stop."""
    return _judge(log)[2]


def _own(log: Sequence[str]) -> list[Error]:
    """The errors that are not just the echo of an earlier one."""
    return [error for error in errors(log) if not shows(error.head, Sign.AFTERMATH)]


def _telling(error: Error) -> dict[int, str]:
    """Of a long message, such as a compiler's, the start and the lines that show something."""
    whole = 2 if error.head.rstrip().endswith(":") else 1
    found = {}
    for number, (index, line) in enumerate(error.lines.items()):
        if number < whole or shows(line, Sign.ALARM, *_CURES):
            found[index] = line.strip()
    return found


def _judge(log: Sequence[str]) -> tuple[Cause | None, str, str]:
    """The cause, the quotation and the cure, by the last error that shows a cause."""
    log = without_survived(log)
    free_the_host = _SMALLER_CACHE if host_pools(log) else _FREE_THE_HOST
    if any(shows(line, Sign.KILLED_FOR_MEMORY) for line in log):
        return Cause.MEMORY, "The kernel killed the engine, because the host ran out of memory.", free_the_host
    own = _own(log)
    if not own:
        quote = errors(log)[-1].head if errors(log) else "Its log shows no error."
        return None, quote, _KILLED if shows(quote, Sign.RANK_KILLED) else _UNKNOWN[1]
    error = next((each for each in reversed(own) if _cure(each) != _UNKNOWN), own[-1])
    cause, cure = _cure(error)
    if (cause, cure) == _CURES[Sign.HOST_FULL]:
        cure = free_the_host
    elif (cause, cure) == _CURES[Sign.CARD_FULL] and phase(log).startswith(LOADING):
        cure = f"The weights do not fit on the card. Free it of other programs, or {_MORE_CARDS}"
    if re.search(_DUMMY, error.head) or any("initialize_dummy_weights" in frame for frame in error.frames):
        cause = None
    return cause, " ".join(list(_telling(error).values())[:6]), cure


def _cure(error: Error) -> tuple[Cause | None, str]:
    texts = [" ".join(_telling(error).values()), *error.lines.values()]
    for sign, cure in _CURES.items():
        if any(shows(text, sign) for text in texts):
            return cure
    place = error.frames[-1] if error.frames else ""
    if error.head.startswith(("ValueError", "AssertionError")) and re.search(_FLAG_CODE, place):
        return Cause.FLAG, _CORRECT_THE_FLAG
    reads_a_file = error.head.startswith(("FileNotFoundError", "OSError"))  # which a rehearsal may not have
    if not reads_a_file and any(re.search(_BEFORE_WEIGHTS, frame) for frame in error.frames):
        return Cause.MODEL, _OTHER_ENGINE
    return _UNKNOWN
