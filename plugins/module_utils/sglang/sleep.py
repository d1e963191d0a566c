"""What SGLang calls the parts of sleeping."""

from __future__ import annotations

SAVER = "enable-memory-saver"
FLAGS = (SAVER, "enable-weights-cpu-backup")  # the second covers a draft model too
POOLS = ["kv_cache"]
EVERYTHING = ["kv_cache", "weights", "cuda_graph"]
