"""What cannot be asked of a build: its known faults, how it sizes things, and the words of its log.

This is the only place that compares SGLang's versions. Every range is open at its ends unless a change is known, so a
release that is newer than this table behaves as the newest one in it. So does a build that states no version.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple


def _place(version: str | None) -> tuple[int, int, int, bool] | None:
    """Where a version sorts. A development build comes before its number, and one with no tags calls itself 0.0."""
    found = re.match(r"v?(\d+)\.(\d+)\.(\d+)([^+]*)", version or "")
    if not found or (found[1], found[2]) == ("0", "0"):
        return None
    is_released = not re.search(r"dev|(a|b|rc)\d", found[4])
    return int(found[1]), int(found[2]), int(found[3]), is_released


def is_known(version: str | None) -> bool:
    return _place(version) is not None


class Versions(NamedTuple):
    since: str | None = None
    before: str | None = None

    def include(self, version: str | None) -> bool:
        place, first, end = _place(version), _place(self.since), _place(self.before)
        if place is None:
            return end is None
        return (first is None or first <= place) and (end is None or place < end)


class Trait(Enum):
    # Scoring asks for the log-probabilities of chosen tokens. The scheduler dies when such a request shares a batch
    # with any other kind (SGLang's issue 34719).
    DIES_OF_MIXED_SCORING = auto()
    # Stored pages are named by their tokens alone, so adapters and the base model read each other's.
    MIXES_ADAPTERS_PAGES = auto()
    ADAPTERS_EXCLUDE_DRAFTS = auto()
    SCORES_WITH_ADAPTERS = auto()
    # /v1/responses takes no function tools, and streams no text of most models.
    RESPONSES_ARE_INCOMPLETE = auto()
    IGNORES_THE_DISK_BOUND = auto()
    # Recurrent states get a host pool of the whole size, beside the KV cache's.
    DOUBLES_A_HYBRIDS_HOST_POOL = auto()
    # The host pool of a model's own draft layers comes on top of the size.
    ADDS_A_HOST_POOL_FOR_MTP = auto()
    # It chooses, for some hybrid models, a state strategy that allows pages of several tokens.
    PAGES_HYBRIDS_UNASKED = auto()
    NEEDS_THE_LARGER_POOL_ON_THE_HOST = auto()
    # It loads a draft after it has made the pools, and has other reserves. fit/ calls such an engine `early`.
    SHARES_OUT_A_CARD_THE_EARLY_WAY = auto()

    def of(self, version: str | None) -> bool:
        return self.versions.include(version)

    @property
    def versions(self) -> Versions:
        return _TRAITS[self]


# Where the release that changed is not known, the older behaviour is assumed up to the first that was read without it.
_TRAITS = {
    Trait.DIES_OF_MIXED_SCORING: Versions(since="0.5.10.dev0", before="0.5.21"),
    Trait.MIXES_ADAPTERS_PAGES: Versions(before="0.5.23"),
    Trait.ADAPTERS_EXCLUDE_DRAFTS: Versions(before="0.5.23"),
    Trait.SCORES_WITH_ADAPTERS: Versions(since="1.0.1"),
    Trait.RESPONSES_ARE_INCOMPLETE: Versions(before="0.5.12"),
    Trait.IGNORES_THE_DISK_BOUND: Versions(before="0.5.23.dev0"),
    Trait.DOUBLES_A_HYBRIDS_HOST_POOL: Versions(before="0.5.23.dev0"),
    Trait.ADDS_A_HOST_POOL_FOR_MTP: Versions(before="0.5.23.dev0"),
    Trait.PAGES_HYBRIDS_UNASKED: Versions(since="0.5.23.dev0"),
    Trait.NEEDS_THE_LARGER_POOL_ON_THE_HOST: Versions(before="0.5.23.dev0"),
    Trait.SHARES_OUT_A_CARD_THE_EARLY_WAY: Versions(before="0.5.23.dev0"),
}

# The releases whose own sums those of fit/ and hicache/ were compared with, oldest first.
SUMS_CHECKED = ("0.5.11", "0.5.23")


def sums_were_checked(version: str | None) -> bool:
    """Only then may a sum that imitates SGLang's refuse a service."""
    return (version or "").removeprefix("v") in SUMS_CHECKED


class Sign(Enum):
    """What a line of an engine's log shows."""

    CONNECTING = auto()
    LOADING = auto()  # the group is the share that is done, where the line has one
    ALLOCATING = auto()
    COMPILING = auto()
    CAPTURING = auto()
    WARMING_UP = auto()
    HOST_POOL = auto()  # the group is its GB
    DRAINING = auto()  # the group is the number of requests that it waits for
    WORKING = auto()
    POLL_FAILED = auto()
    ROUTINE = auto()
    ALARM = auto()
    EXCEPTION_FOLLOWS = auto()
    AFTERMATH = auto()  # the echo of an earlier error
    POOLS_TOO_SMALL = auto()
    CARD_FULL = auto()
    HOST_FULL = auto()
    KILLED_FOR_MEMORY = auto()
    HOST_POOL_TOO_LARGE = auto()
    HOST_POOL_TOO_SMALL = auto()
    HOST_POOL_UNPINNED = auto()
    CARDS_UNEQUAL = auto()
    SHARED_MEMORY_FULL = auto()
    DISK_FULL = auto()
    RANK_KILLED = auto()
    NO_DRIVER = auto()
    NO_KERNEL = auto()
    COMPILER_KILLED = auto()
    COMPILER_FAILED = auto()
    NO_WEIGHTS = auto()
    NO_MODULE = auto()
    OWN_CODE = auto()  # the model needs its own code to be trusted
    UNKNOWN_MODEL = auto()
    UNDIVIDED = auto()
    WRONG_FLAG = auto()
    WRONG_VALUES = auto()  # a fault that depends on what the weights hold
    UNSUPPORTED = auto()
    HARMLESS_BEGINS = auto()
    HARMLESS_ENDS = auto()


class Line(NamedTuple):
    """A pattern is tried on every log, whatever the version. The range says in which wheels a test must find it."""

    sign: Sign
    pattern: str
    versions: Versions = Versions()
    program: str = "SGLang"  # which prints it


LINES = (
    Line(Sign.CONNECTING, r"Init torch distributed begin", Versions(before="0.5.23")),
    Line(Sign.CONNECTING, r"Init parallel begin", Versions(since="0.5.23")),
    Line(Sign.LOADING, r"Load weight begin"),
    Line(Sign.LOADING, r"Multi-thread loading shards(?:: +(\d+%))?"),
    Line(Sign.LOADING, r"[Ll]oading \w+ checkpoint shards(?:: +(\d+%))?"),
    Line(Sign.ALLOCATING, r"Load weight end"),
    Line(Sign.ALLOCATING, r" Cache is allocated"),
    Line(Sign.ALLOCATING, r"Memory pool end"),
    Line(Sign.COMPILING, r"DeepGEMM JIT Pre-Compile"),
    Line(Sign.COMPILING, r"DeepGEMM JIT Compiling"),
    Line(Sign.COMPILING, r"DeepGEMM warmup"),
    Line(Sign.COMPILING, r"Compiling num tokens"),
    Line(Sign.COMPILING, r"Compiling a graph"),
    Line(Sign.COMPILING, r"Running FlashInfer autotune"),
    Line(Sign.CAPTURING, r"Capture .* begin\."),
    Line(Sign.CAPTURING, r"Capturing batches"),
    Line(Sign.CAPTURING, r"Capturing num tokens", Versions(before="0.5.23")),
    Line(Sign.CAPTURING, r"Capturing prefill ", Versions(since="0.5.23")),
    Line(Sign.WARMING_UP, r"Capture .* end\."),
    Line(Sign.WARMING_UP, r"Uvicorn running on", program="uvicorn"),
    Line(Sign.HOST_POOL, r"\bAllocating (\d+\.\d+) GB host memory"),
    Line(Sign.HOST_POOL, r"\bAllocating .* host pool: \d+ tokens, (\d+\.\d+) GB host", Versions(since="0.5.23")),
    Line(Sign.DRAINING, r"Gracefully exiting\.\.\. Remaining number of requests (\d+)"),
    Line(Sign.WORKING, r"Prefill batch"),
    Line(Sign.WORKING, r"Decode batch"),
    Line(Sign.WORKING, r"throughput: [1-9]", program="vLLM"),
    Line(Sign.POLL_FAILED, r"Health check failed"),
    Line(Sign.ROUTINE, r"server_args="),
    Line(Sign.ROUTINE, r'HTTP/1\.[01]" \d{3}', program="uvicorn"),
    Line(Sign.ROUTINE, r"^Start(?:ing|ed) ", program="systemd"),
    Line(Sign.ALARM, r" watchdog timeout "),
    Line(Sign.ALARM, r"\b(?:ERROR|CRITICAL|FATAL)\b|\berror: |Fatal Python error|Segmentation fault", program="any"),
    Line(Sign.ALARM, r"NCCL WARN|Watchdog timeout", program="NCCL"),
    Line(Sign.ALARM, r"Main process exited, code=(?:killed|dumped)", program="systemd"),
    Line(Sign.EXCEPTION_FOLLOWS, r"hit an exception: "),
    Line(Sign.AFTERMATH, r"Initialization failed"),
    Line(Sign.AFTERMATH, r"died during initialization"),
    Line(Sign.AFTERMATH, r"^(?:EOFError|BrokenPipeError|Connection\w+Error|[\w.]*CancelledError)", program="Python"),
    Line(Sign.AFTERMATH, r"^(?:requests|urllib3)\.", program="requests"),
    Line(Sign.AFTERMATH, r"Connection (?:closed|reset) by peer", program="torch"),
    Line(Sign.POOLS_TOO_SMALL, r"Not enough memory\. Please try to increase"),
    Line(Sign.POOLS_TOO_SMALL, r"Memory pool size is too small"),
    Line(Sign.POOLS_TOO_SMALL, r"leave no GPU memory for the KV cache", Versions(since="0.5.23")),
    Line(Sign.POOLS_TOO_SMALL, r"Not enough GPU memory for hybrid", Versions(since="0.5.23")),
    Line(Sign.POOLS_TOO_SMALL, r"state cache is too small", Versions(since="0.5.23")),
    Line(Sign.CARD_FULL, r"out of memory|OutOfMemoryError|CUBLAS_STATUS_ALLOC_FAILED", program="torch"),
    Line(Sign.HOST_FULL, r"^MemoryError", program="Python"),
    Line(Sign.HOST_FULL, r"DefaultCPUAllocator: (?:can't allocate|not enough) memory", program="torch"),
    Line(Sign.KILLED_FOR_MEMORY, r"Failed with result 'oom-kill'", program="systemd"),
    Line(Sign.HOST_POOL_TOO_LARGE, r"Not enough host memory"),
    Line(Sign.HOST_POOL_TOO_SMALL, r"host memory should be larger than the device memory", Versions(before="0.5.23")),
    Line(Sign.HOST_POOL_UNPINNED, r"cudaHostRegister failed", Versions(since="0.5.23")),
    Line(Sign.CARDS_UNEQUAL, r"memory capacity is unbalanced"),
    Line(Sign.SHARED_MEMORY_FULL, r"(?:shared memory segment|/dev/shm).*(?:No space left|failed)", program="NCCL"),
    Line(Sign.SHARED_MEMORY_FULL, r"unable to (?:allocate|open) shared memory|insufficient shared m", program="torch"),
    Line(Sign.DISK_FULL, r"No space left on device|Disk quota exceeded", program="any"),
    Line(Sign.RANK_KILLED, r"exit code: -9\b", program="any"),
    Line(Sign.NO_DRIVER, r"driver version is insufficient|driver on your system is too old", program="CUDA"),
    Line(Sign.NO_DRIVER, r"No CUDA GPUs are available|system not yet initialized|invalid device ord", program="CUDA"),
    Line(Sign.NO_KERNEL, r"no kernel image|unsupported toolchain|Unsupported (?:\w+ )?architecture", program="CUDA"),
    Line(Sign.NO_KERNEL, r"OutOfResources", program="Triton"),
    Line(Sign.NO_KERNEL, r"undefined symbol|cannot open shared object file", program="the dynamic linker"),
    Line(
        Sign.NO_KERNEL,
        r"^(?:ImportError|ModuleNotFoundError).*(?:kernel|flash|deep_gemm|deep_ep|triton|cutlass)",
        program="Python",
    ),
    Line(
        Sign.NO_KERNEL,
        r"(?i:(?:(?:not|only) supported|requires|not implemented)\b.*\b(?:sm\W{0,3}_?\d{2,3}|compute capability))",
        program="any",
    ),
    Line(Sign.COMPILER_KILLED, r"\bcode=137\b|^Killed\b|Killed signal terminated|due to signal 9", program="ninja"),
    Line(Sign.COMPILER_FAILED, r"(?i:ninja (?:build failed|exited))|Could not find (?:nvcc|CUDA)", program="any"),
    Line(Sign.COMPILER_FAILED, r"No such file or directory: '[^']*(?:nvcc|ninja)'", program="Python"),
    Line(Sign.COMPILER_FAILED, r"CalledProcessError: Command .*\b(?:gcc|cc|nvcc|ninja)'", program="Python"),
    Line(Sign.COMPILER_FAILED, r"Failed to find C compiler|NVCC compilation failed", program="any"),
    Line(Sign.COMPILER_FAILED, r"nvcc fatal|\bld: cannot find|\bfatal error: ", program="a compiler"),
    Line(Sign.NO_WEIGHTS, r"Cannot find any model weights"),
    Line(Sign.NO_MODULE, r"^(?:ImportError|ModuleNotFoundError)", program="Python"),
    Line(Sign.OWN_CODE, r"contains custom code|trust_remote_code=True", program="transformers"),
    Line(Sign.UNKNOWN_MODEL, r"does not recognize this architecture", program="transformers"),
    Line(Sign.UNKNOWN_MODEL, r"are not supported for now"),
    Line(Sign.UNKNOWN_MODEL, r"has no SGlang implementation"),
    Line(Sign.UNKNOWN_MODEL, r"Unknown quantization method"),
    Line(Sign.UNDIVIDED, r"not divisible by"),
    Line(Sign.UNDIVIDED, r"must be divisible by"),
    Line(Sign.WRONG_FLAG, r"is greater than the derived context_length"),
    Line(Sign.WRONG_FLAG, r"does not match the quantization"),
    Line(Sign.WRONG_FLAG, r"^(?:sglang serve|launch_server\.py): error: ", program="argparse"),
    Line(Sign.WRONG_VALUES, r"(?i:\b(?:nan|inf)\b)|illegal memory access|device-side assert", program="torch"),
    Line(
        Sign.UNSUPPORTED,
        r"^(?:Value|Assertion|NotImplemented|Runtime)Error.*(?i:\bsupport|unsupported|compatible)",
        program="any",
    ),
    Line(Sign.HARMLESS_BEGINS, r"\[start of libtorchcodec loading traceback\]", program="torchcodec"),
    Line(Sign.HARMLESS_ENDS, r"\[end of libtorchcodec loading traceback\]", program="torchcodec"),
)
