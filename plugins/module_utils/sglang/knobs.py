"""For messages: which of SGLang's settings governs what went wrong, or mends it."""

from __future__ import annotations

TOOL_CALLS = "`tool-call-parser`"
REASONING = "`reasoning-parser`"
SCHEMAS = "`grammar-backend`"
BATCHING = "`attention-backend`"
SERVED_NAME = "`served-model-name`"
CONTEXT = "`context-length`"
TRUNCATION = "`allow-auto-truncate`"
MEDIA_LIMITS = "`limit-mm-data-per-request`"
POOLING = "`is-embedding`"
HOST_TIER = "`enable-hierarchical-cache`"
HOST_POOL = "`hicache-size`"
RANKS = "`tp-size`"
CARD_BUDGET = "mem-fraction-static"

NO_PREFIX_CACHE = "`disable-radix-cache`"
WHOLE_PROMPTS = "`disable-radix-cache` and `chunked-prefill-size: -1`"
ONLY_NCCL = "`disable-custom-all-reduce: true`"
SAMPLE_ARGS = "{disable-overlap-schedule: true}"
