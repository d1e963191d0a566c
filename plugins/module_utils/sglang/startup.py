"""The flags and variables that a release adds to its service's own, to start an engine in its place on this host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..model.release import Identity
from . import adapters
from .shield.ranks import PEERS

# Where the other nodes of a model reach this one.
NODE_ADDRESS, OLD_NODE_ADDRESS = "SGLANG_HOST_IP", "HOST_IP"
SET_AT_START = (NODE_ADDRESS, PEERS)
# The variables that place what it compiles, and their folders in a build's cache.
KERNEL_CACHES = {
    "SGLANG_CACHE_DIR": "sglang",
    "SGLANG_JIT_CACHE_DIR": "sglang/jit",
    "SGLANG_DG_CACHE_DIR": "sglang/deep_gemm",
}
SERVER_MODULE = "sglang.srt.entrypoints.http_server"  # importing it loads most of what a start does


def placed(release: Identity, port: int, key_file: str) -> dict[str, Any]:
    """Its model, its name, and where it listens."""
    return {
        "model-path": release.checkpoints["model"]["path"],
        "served-model-name": release.served_name,
        "host": "127.0.0.1",
        "port": port,
        "config": key_file,
    }


def companions(release: Identity, adapter_paths: Mapping[str, str]) -> dict[str, Any]:
    """The checkpoints that it loads beside its model."""
    args: dict[str, Any] = {}
    if "draft" in release.checkpoints:
        args["speculative-draft-model-path"] = release.checkpoints["draft"]["path"]
    return {**args, **adapters.loading(release.args, adapter_paths)}


def media_limits(args: Mapping[str, Any]) -> tuple[list[str], int]:
    """The only names from which its flags let it fetch, if there are any, and the most bytes of one item."""
    only = args.get("allowed-media-domains") or []
    names = [str(name).lower().strip("[].") for name in (only if isinstance(only, list) else [only])]
    return names, int(float(args.get("media-url-max-file-size-mb", 64)) * 2**20)


def wheel_variables(version: str) -> dict[str, str]:
    """For building a wheel of this version from its source, with no Rust compiler."""
    return {"SETUPTOOLS_SCM_PRETEND_VERSION_FOR_SGLANG": version, "SGLANG_BUILD_RUST_EXTS": "none"}
