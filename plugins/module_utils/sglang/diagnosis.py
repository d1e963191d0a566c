"""Whether the log of an engine that died with dummy weights shows a fault that the real weights would meet too."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple


class Cause(Enum):
    FLAG = "a wrong flag"
    KERNEL = "a missing kernel"
    MEMORY = "too little memory"


class Diagnosis(NamedTuple):
    cause: Cause | None  # None: dummy weights may be to blame
    quote: str  # the engine's own words


# The line that ends a traceback, or argparse's. The exceptions that SGLang survives are logged inside a sentence.
_FATAL = re.compile(
    r"(?:^|hit an exception: )(?:\[rank\d+\]: )?"
    r"((?:[\w.]*(?:Error|Exception|OutOfResources)(?:: .*|$))|(?:sglang serve|launch_server\.py): error: .*)"
)
_AFTERMATH = re.compile(
    r"^(EOFError|BrokenPipeError|Connection\w+Error|[\w.]*CancelledError|requests\.|urllib3\.)"
    r"|Initialization failed|died during initialization|Connection (closed|reset) by peer"
)
_DUMMY = re.compile(r"dummy|load[-_ ]format", re.I)
_MEMORY = re.compile(
    r"out of memory|OutOfMemoryError|^MemoryError|Not enough (GPU |host )?memory|leave no GPU memory"
    r"|Memory pool size is too small|state cache is too small|CUBLAS_STATUS_ALLOC_FAILED"
    r"|host memory should be larger than the device memory"
)
_KERNEL = re.compile(
    r"no kernel image|unsupported toolchain|Unsupported (gpu|CUDA) architecture|OutOfResources"
    r"|(?i:ninja (build failed|exited))|No such file or directory: '[^']*(nvcc|ninja)'|Could not find (nvcc|CUDA)"
    r"|undefined symbol|cannot open shared object file"
    r"|^(ImportError|ModuleNotFoundError).*(kernel|flash|deep_gemm|deep_ep|triton|cutlass)"
    r"|(?i:(not supported|only supported|requires|not implemented)\b.*\b(sm\W{0,3}_?\d{2,3}|compute capability))"
)
_FLAG = re.compile(r"^[\w. ]+: error: |User-specified context_length")
_FLAG_CODE = re.compile(r'File ".*/(server_args[^/]*\.py|arg_groups/.*)", line')


def _fatal(log: Sequence[str]) -> list[tuple[int, str]]:
    return [(n, found[1]) for n, line in enumerate(log) if (found := _FATAL.search(line))]


def own_errors(log: Sequence[str]) -> list[tuple[int, str]]:
    """The index and the text of each exception that is not just the echo of an earlier one."""
    return [(n, text) for n, text in _fatal(log) if not _AFTERMATH.search(text)]


def diagnose(log: Sequence[str]) -> Diagnosis:
    """Judge by the last exception that is not just the echo of an earlier one."""
    fatal, own = _fatal(log), own_errors(log)
    if "Failed with result 'oom-kill'" in "\n".join(log):
        return Diagnosis(Cause.MEMORY, "The kernel killed the engine, because the host ran out of memory.")
    if not own:
        return Diagnosis(None, fatal[-1][1] if fatal else "Its log shows no error.")
    end, text = own[-1]
    if text.strip().endswith(":"):  # the message starts on a line of its own
        text = " ".join([text.strip(), *log[end + 1 : end + 2]])
    start = max((n for n in range(end) if "Traceback (most recent call last)" in log[n]), default=end)
    frames = [line for line in log[start:end] if line.lstrip().startswith("File ")]
    if _DUMMY.search(text) or any("initialize_dummy_weights" in frame for frame in frames):
        return Diagnosis(None, text)
    if _MEMORY.search(text):
        return Diagnosis(Cause.MEMORY, text)
    if _KERNEL.search(text):
        return Diagnosis(Cause.KERNEL, text)
    refused = text.startswith(("ValueError", "AssertionError")) and frames and _FLAG_CODE.search(frames[-1])
    return Diagnosis(Cause.FLAG if refused or _FLAG.search(text) else None, text)
