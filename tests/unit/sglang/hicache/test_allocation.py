"""The lines follow the format strings in SGLang's mem_cache: memory_pool_host.py (0.5.11) and pool_host/ (0.5.23)."""

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api as evidence
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.hicache import allocation

HYBRID_OLD = [
    "[2026-01-01 10:00:00] KV Cache is allocated. #tokens: 32768, K size: 1.00 GB, V size: 1.00 GB",
    "[2026-01-01 10:00:01] Allocating 3.00 GB host memory for hierarchical KV cache.",
    "[2026-01-01 10:00:03] Allocating 3.08 GB host memory for hierarchical Mamba cache (layout=layer_first).",
]
SPARSE_NEW = [
    f"[2026-01-01 10:00:01 TP{rank}] Allocating {line}"
    for rank in range(2)
    for line in (
        "kv hierarchical KV host pool: 771904 tokens, 40.00 GB host memory, packed MTP KV layers: target_layers=78.",
        "8.05 GB host memory for DSA indexer (layout=page_first).",
    )
]


@pytest.mark.parametrize(
    ("log", "ranks", "budget", "status", "total"),
    [
        (HYBRID_OLD, 1, 6, "passed", 6.08),
        (HYBRID_OLD, 1, 5, "failed", 6.08),
        (SPARSE_NEW, 2, 100, "passed", 96.1),
        (SPARSE_NEW, 2, 80, "failed", 96.1),
        (HYBRID_OLD[:1], 1, 6, "not_applicable", None),
    ],
)
def test_every_pool_of_every_rank_counts(log, ranks, budget, status, total):
    result = allocation.check(budget, ranks, lambda: log)
    assert (result["status"], result["passed"]) == (status, status == "passed")
    assert result["metrics"].get("allocated_gb") == total


def test_an_overrun_is_shown_with_its_figures_and_the_way_out():
    result = allocation.check(3, 1, lambda: HYBRID_OLD)
    assert "args.hicache-size to at most 49%" in result["msg"]
    table = "\n".join(evidence.table({"services": [{"name": "a", "gates": [result]}]}))
    assert "FAILED" in table and "allocated 6.08 GB" in table
