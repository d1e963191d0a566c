"""Whether a service's cards can run its model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...base.progress import human_bytes
from ...model.findings import error, warning
from ...model.gpus import Card
from ...model.specs import Finding, ServiceSpec
from ...sglang import args as flags
from ...sglang import knobs
from .request import version_tuple

CUDA_13_FLOOR = "7.5"

# A word in the quantization's name -> the compute capability that SGLang accepts, and the one that has the
# arithmetic in hardware. Between the two it falls back to weight-only kernels.
QUANTIZATIONS = {
    "w8a8_fp8": ("8.9", "8.9"),
    "mxfp8": ("10.0", "10.0"),
    "mxfp4": ("8.0", "8.0"),
    "fp4": ("8.0", "10.0"),
    "fp8": ("8.0", "8.9"),
    "int4": ("8.0", "8.0"),
    "marlin": ("8.0", "8.0"),
}


def enough(service: ServiceSpec, count: int) -> Iterator[Finding]:
    """The inventory cannot count the cards behind `gpus: all`."""
    ranks, cluster = flags.ranks(service.get("args", {})), service.get("cluster")
    needed = ranks // len(cluster["hosts"]) if cluster else ranks
    if needed > count:
        yield error(
            "gpu-count",
            f"{service['name']} needs {needed} GPUs on this host and has {count}. "
            f"Give it more, or lower {knobs.RANKS}.",
        )


def suitable(service: ServiceSpec, gpus: Sequence[Card], cuda_version: str) -> Iterator[Finding]:
    """One finding for each kind of card, however many of them there are."""
    name, needs = service["name"], service.get("needs", {})
    quantization = str(needs.get("quantization") or flags.quantization(service.get("args", {})) or "").lower()
    for gpu in gpus:
        if gpu["mig"]:
            fix = f"Turn it off (`nvidia-smi -i {gpu['index']} -mig 0`), or use another card."
            yield error("gpu-mig", f"{name}: GPU {gpu['index']} is in MIG mode, and a service takes whole cards. {fix}")
    kinds = {gpu["name"]: gpu for gpu in gpus}
    for gpu in kinds.values():
        if gpu["compute_capability"]:
            yield from _capability(service, gpu, quantization)
        yield from _memory_kind(service, gpu)
        needed = needs.get("gpu_memory_gb", 0) * 10**9
        share, refuse = service.get("gpu_share"), warning if service.get("ignore_fit") else error
        if share and 0 < share * gpu["memory_total"] < needed <= gpu["memory_total"]:
            yield refuse(
                "gpu-memory",
                f"{name} needs {human_bytes(needed)} on each card, and a gpu_share of {share:g} of {gpu['name']} is "
                f"{human_bytes(share * gpu['memory_total'])}. Raise gpu_share, or set `ignore_fit`.",
            )
        if 0 < gpu["memory_total"] < needed:
            yield refuse(
                "gpu-memory",
                f"{name} needs {human_bytes(needed)} on each card, and {gpu['name']} has "
                f"{human_bytes(gpu['memory_total'])}. Use larger cards or a smaller model, or set `ignore_fit`.",
            )
    if len(kinds) > 1:
        yield warning("gpu-mixed", f"{name} spans {' and '.join(kinds)}. The weakest sets the pace: use equal cards.")
    if "fp4" in quantization and version_tuple(cuda_version) == (13, 2):
        yield warning(
            "cuda-nvfp4",
            f"{name}: the cuBLAS of CUDA 13.2 Update 1 can give wrong NVFP4 results. Make sure of 13.2.2 or later.",
        )


def _memory_kind(service: ServiceSpec, gpu: Card) -> Iterator[Finding]:
    card = f"{service['name']}: {gpu['name']}"
    if gpu.get("unified"):
        cache = " The hierarchical cache takes from the same memory: set `cache: false`."
        yield warning(
            "gpu-unified",
            f"{card} reports no memory of its own, so the host's {human_bytes(gpu['memory_total'])} is taken for it. "
            f"Leave room for the system with {knobs.CARD_BUDGET}.{'' if service.get('cache') is None else cache}",
        )
    elif not gpu["memory_total"] and not gpu["mig"]:
        yield warning("gpu-unreadable", f"{card} does not report its memory, so we cannot say whether the model fits.")


def _capability(service: ServiceSpec, gpu: Card, quantization: str) -> Iterator[Finding]:
    name, has = service["name"], version_tuple(gpu["compute_capability"] or "")
    card = f"{gpu['name']} has {gpu['compute_capability']}"
    least = max(CUDA_13_FLOOR, str(service.get("needs", {}).get("compute_capability") or 0), key=version_tuple)
    runs, native = next((pair for word, pair in QUANTIZATIONS.items() if word in quantization), ("0", "0"))
    if has < version_tuple(runs) or (has < version_tuple(least) and has < version_tuple(native)):
        yield error(
            "gpu-quantization",
            f"{name}: its {quantization} checkpoint needs compute capability {max(runs, least, key=version_tuple)}, "
            f"and {card}. Use a checkpoint in another format, or a newer card.",
        )
    elif has < version_tuple(least):
        yield error("gpu-capability", f"{name} needs compute capability {least}, and {card}. Use a newer card.")
    elif has < version_tuple(native):
        yield warning(
            "gpu-quantization",
            f"{name}: {quantization} arithmetic needs compute capability {native}, and {card}. SGLang falls back to "
            "slower weight-only kernels, which not every model has. Prefer a checkpoint in another format.",
        )
