"""What a started engine says that it allocated, against its budget.

The log is the only witness: SGLang's metrics count the KV pool's tokens, and leave out the pools beside it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from ...model.gates import CaseResult, GateResult, GateStatus
from ..log import host_pools

NAME = "cache_budget"
LOG_LINES = 50_000  # to look through, from the process's start
# SGLang rounds each pool up by a page, and the pool of recurrent states by a whole state.
_ROUNDING_GB_A_RANK, _ROUNDING_SHARE = 0.25, 0.01


def check(budget_gb: float, ranks: int, read_log: Callable[[], Iterable[str]]) -> GateResult:
    """A result in the form of a gate's, so that it is shown and kept like one."""
    began = time.monotonic()
    sizes = host_pools(read_log())
    total, limit = round(sum(sizes), 2), budget_gb * (1 + _ROUNDING_SHARE) + ranks * _ROUNDING_GB_A_RANK
    got = f"{total:g} GB of host memory in {len(sizes)} pool(s)"
    status: GateStatus
    if not sizes:
        status, words = "not_applicable", "does not apply: the engine's log shows no allocation (log-level info does)."
    elif total <= limit:
        status, words = "passed", f"passed: the engine allocated {got}, for a budget of {budget_gb:g} GB."
    else:
        status = "failed"
        words = (
            f"failed: the engine allocated {got}, and its budget is {budget_gb:g} GB. Keep the share with "
            f"`cache: {{host_memory_gb: {budget_gb:g}}}`, and set args.hicache-size to at most "
            f"{budget_gb / total:.0%} of what it is now."
        )
    case: CaseResult = {
        "name": "host-memory",
        "passed": status == "passed",
        "waived": None,
        "expected": f"at most {budget_gb:g} GB",
        "got": got,
        "cause": "" if status == "passed" else "the hierarchical cache exceeds its budget",
        "metrics": {},
    }
    return {
        "gate": NAME,
        "status": status,
        "passed": status == "passed",
        "blocking": True,
        "msg": f"{NAME} {words}",
        "seconds": round(time.monotonic() - began, 3),
        "metrics": {"budget_gb": budget_gb, **({"allocated_gb": total, "pools": len(sizes)} if sizes else {})},
        "cases": [case] if sizes else [],
    }
