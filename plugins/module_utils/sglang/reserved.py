"""The flags and variables that the collection sets or reads itself, and so must know before there is a build to ask."""

from __future__ import annotations

from .hicache.tier import STORAGE_DIR

MODEL = "model-path"
REVISION = "revision"
DRAFT = "speculative-draft-model-path"
DRAFT_REVISION = "speculative-draft-model-revision"
TP, PP, DP = "tp-size", "pp-size", "dp-size"
NODE_COUNT, NODE_RANK, RENDEZVOUS = "nnodes", "node-rank", "dist-init-addr"
ADDRESS = ("host", "port")
NODES = (NODE_COUNT, NODE_RANK, RENDEZVOUS)
KEYS = ("api-key", "admin-api-key")
SIZES = (TP, PP, DP)
DP_ATTENTION = "enable-dp-attention"
FIRST_CARD, CARD_STEP = "base-gpu-id", "gpu-id-step"
DEVICE = "device"
MODEL_TYPE = "model-type"  # `sglang serve` takes it off before its parser, so no description has it
TRUST = "trust-remote-code"
TOKENIZER = "tokenizer-path"
TEMPLATE = "chat-template"
TOOL_PARSER = "tool-call-parser"
PARSERS = (TOOL_PARSER, "reasoning-parser")
# Beside TEMPLATE and TOKENIZER, the flags that bear on a prompt.
PROMPT_OPTIONS = (TRUST, "tokenizer-mode", "hf-chat-template-name", "default-chat-template-kwargs")
MEDIA_LIMITS = "limit-mm-data-per-request"
SPECULATION = "speculative-algorithm"
ADAPTER_PATHS = "lora-paths"

DEFAULTS = {"enable-metrics": True}
SYNONYMS = {
    "tp": TP,
    "tensor-parallel-size": TP,
    "pp": PP,
    "pipeline-parallel-size": PP,
    "dp": DP,
    "data-parallel-size": DP,
    "ep": "ep-size",
    "expert-parallel-size": "ep-size",
    "model": MODEL,
    "speculative-draft-model": DRAFT,
    "enable-hicache": "enable-hierarchical-cache",
    "nccl-init-addr": RENDEZVOUS,
}

# Flag -> the key of a service that says the same.
MOVED = {
    MODEL: "model",
    REVISION: "revision",
    "served-model-name": "served_name",
    DRAFT: "draft",
    DEVICE: "device",
    "enable-hierarchical-cache": "cache",
}
_ROUTERS_KEYS = "The engine gets a key made on the host. Give callers' keys to the router, in router_api_keys."
# Flag -> why a service cannot set it.
REFUSED = {
    "host": "Engines listen on loopback, behind the router. Set router_listen instead (docs/guides/call.md).",
    "port": "Each release gets a port of its own, behind the router. Set router_port instead.",
    "config": "The engine's config file is written for you. Put the flags themselves under args.",
    DRAFT_REVISION: "Write `draft: {model: org/name, revision: ...}` instead.",
    **dict.fromkeys(KEYS, _ROUTERS_KEYS),
    **dict.fromkeys(NODES, "It follows from the service's `nodes`. List the hosts there."),
}
_ON_THE_HOST = "Put it on the host, and give its absolute path."
# A flag that also takes the name of a repository -> what to do instead.
FROM_THE_HUB = {
    TOKENIZER: f"Remove the flag to use the model's own tokenizer. For another: {_ON_THE_HOST.lower()}",
    ADAPTER_PATHS: "Name it under `adapters`, which downloads and pins it.",
    "speculative-token-map": _ON_THE_HOST,
    "uno-lora-path": _ON_THE_HOST,
}
HUB_VARIABLES = {"HF_HUB_OFFLINE", "HF_HOME", "HF_HUB_CACHE"}
_LOCAL_FILES = "Callers cannot name files of the host. Serve those over HTTP, and name that host in `media_hosts`."
# A flag that the shield overrules -> what to do instead.
OVERRULED = {
    "allow-private-media-hosts": "Name the hosts or networks in the service's `media_hosts` instead.",
    "allow-local-media-files": _LOCAL_FILES,
    "allowed-local-media-paths": _LOCAL_FILES,
}
# A flag with a value -> what people do not expect of it.
SURPRISES = {
    ("reasoning-parser", "minimax-append-think"): "This parser leaves the thinking in the answer, after <think>. "
    "The parser minimax moves it to reasoning_content, where most clients expect it."
}

_OFFLINE = "The engine reads local files; downloads take checkpoint_token."
_OWN_KEYS = "The engine's key is made on the host. Give callers' keys to the router, in router_api_keys."
REFUSED_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": "It follows from `gpus`. List the GPUs there.",
    "HF_TOKEN": _OFFLINE,
    "HUGGING_FACE_HUB_TOKEN": _OFFLINE,
    "SGLANG_ADMIN_API_KEY": _OWN_KEYS,
    "SGLANG_API_KEY": _OWN_KEYS,
    STORAGE_DIR: "Each release has its own folder under hearth_cache_dir. Move that.",
}

# Sums and decisions are made from these. A whole number's flag -> its least value.
WHOLE = {
    **dict.fromkeys((TP, PP, DP, "ep-size", NODE_COUNT, "max-running-requests", "max-mamba-cache-size"), 1),
    **dict.fromkeys(("page-size", "speculative-eagle-topk", "speculative-num-draft-tokens", "tokenizer-worker-num"), 1),
    **dict.fromkeys(("hicache-size", "max-queued-requests", "speculative-num-steps", NODE_RANK), 0),
}
TOKEN_COUNTS = {"context-length": 1, "max-total-tokens": 1, "max-prefill-tokens": 1, "chunked-prefill-size": -1}
FRACTION = "mem-fraction-static"
NUMERIC = frozenset((*WHOLE, *TOKEN_COUNTS, FRACTION, "hicache-ratio"))
SWITCHES = frozenset((TRUST, DP_ATTENTION, "is-embedding", "disable-radix-cache", "enable-lora", "enable-lmcache"))
