"""One file of a checkpoint, and which files a checkpoint needs."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ..base.errors import HearthError

CONFIGS = ("config.json", "params.json")  # the second is Mistral's own format
ADAPTER_CONFIG = "adapter_config.json"
# A value of load-format -> the only files that it loads.
FORMATS = {"mistral": "consolidated*.safetensors", "safetensors": "*.safetensors", "pt": "*.pt", "npcache": "*.bin"}

_NATIVE_BY_NAME = re.compile(r"mistral-large-3|mistral-small-4|leanstral")
_HASHES = {"sha256": re.compile(r"[0-9a-f]{64}"), "git-sha1": re.compile(r"[0-9a-f]{40}")}
_FOREIGN_FOLDER = re.compile(r"(^|/)(onnx|openvino|coreml|original|metal|runs|checkpoint-\d+|[^/]*\.mlpackage)/")
_FOREIGN_FORMAT = re.compile(
    r"\.(gguf(\.part\w+)?|ggml|llamafile|onnx(_data\w*|\.data)?|h5|keras|msgpack|ot|tflite|mlmodel|nemo|pb)"
    r"(\.index\.json)?$"
)
_TORCH_FORMAT = re.compile(r"\.(bin|pt|pth|ckpt)(\.index\.json)?$")
_TRAINING_STATE = re.compile(r"(^|/)(optimizer|scheduler|scaler|rng_state|training_args)[^/]*\.(bin|pt|pth)$")
_WEIGHT_NAME = re.compile(r"model|weight|consolidated|checkpoint")
_SIDE_FILE_LIMIT = 50_000_000


class File(NamedTuple):
    path: str
    size: int
    algorithm: str  # sha256 for large files; for small ones the hub gives only git's blob id, git-sha1
    hash: str

    def hasher(self) -> Any:
        if self.algorithm == "sha256":
            return hashlib.sha256()
        return hashlib.sha1(b"blob %d\0" % self.size, usedforsecurity=False)

    @property
    def has_hash(self) -> bool:
        return self.algorithm in _HASHES and bool(_HASHES[self.algorithm].fullmatch(self.hash))


def from_manifest(manifest: Mapping[str, Any]) -> list[File]:
    return [File(row["path"], row["size"], str(row["algorithm"]), str(row["hash"])) for row in manifest["files"]]


def by_path(files: Iterable[File], label: str) -> dict[str, File]:
    """Index a listing. Refuses one that could not be written inside a folder exactly as it stands."""
    found: dict[str, File] = {}
    for file in files:
        if not _stays_inside(file.path):
            raise HearthError(f"{label} lists the unsafe file name {file.path!r}. Do not use this source.")
        if not isinstance(file.size, int) or file.size < 0 or found.setdefault(file.path, file) != file:
            raise HearthError(f"{label} lists {file.path!r} twice or with no valid size. Do not use this source.")
    for path in found:
        for parent in PurePosixPath(path).parents:
            if str(parent) in found:
                raise HearthError(f"{label} lists {str(parent)!r} as both file and folder. Do not use this source.")
    return found


def _stays_inside(path: object) -> bool:
    if not isinstance(path, str) or re.search(r"[\x00-\x1f\x7f\\\ud800-\udfff]", path):
        return False
    return all(part not in ("", ".", "..") and len(part.encode()) <= 255 for part in path.split("/"))


def parse_object(content: bytes, what: str) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except ValueError as error:
        raise HearthError(f"{what} is not valid JSON ({error}). Use a sound copy or another revision.") from error
    if not isinstance(value, dict):
        raise HearthError(f"{what} is not a JSON object. Use a sound copy or another revision.")
    return value


def check_adapter(content: bytes, label: str) -> dict[str, Any]:
    """An adapter's configuration, if SGLang can load it."""
    config = parse_object(content, f"{ADAPTER_CONFIG} of {label}")
    lacking = [key for key in ("target_modules", "r", "lora_alpha") if key not in config]
    if lacking or str(config.get("peft_type", "LORA")).upper() != "LORA":
        found = f"has no {lacking[0]}" if lacking else f"is of type {config['peft_type']}"
        raise HearthError(f"{ADAPTER_CONFIG} of {label} {found}. SGLang loads LoRA adapters only, as PEFT saves them.")
    return config


def weights(paths: Collection[str], name: str = "") -> list[str]:
    """The files that SGLang's loader looks at: those at the top, in the first format that it finds.

    Mistral's repositories hold the same weights twice, and SGLang chooses by the `name` of the repository or folder.
    """
    top = [path for path in sorted(paths) if "/" not in path and not _TRAINING_STATE.search(path)]
    native = fnmatch.filter(top, FORMATS["mistral"])
    is_named = "params.json" in paths and _NATIVE_BY_NAME.search(name.lower())
    if native and (is_named or not fnmatch.filter(top, "model*.safetensors")):
        return native
    for suffix in (".safetensors", ".bin", ".pt"):
        found = [path for path in top if path.endswith(suffix)]
        if found:
            if "config.json" in paths and any(path.startswith("model") for path in found):
                return [path for path in found if not path.startswith("consolidated")]
            return found
    return []


def is_tensors(file: File) -> bool:
    """Weights, or anything else that is too large to be a configuration, a tokenizer or code."""
    return file.path.endswith((".safetensors", ".bin", ".pt")) or file.size > 2 * _SIDE_FILE_LIMIT


def select(sizes: Mapping[str, int], read: Callable[[str], bytes], label: str) -> list[str]:
    """Choose what to keep: the weights that the engine loads, and all that is not weights in another format.

    `label` holds the name of the repository or the folder.
    """
    loaded = set(weights(sizes, label))
    if loaded and all(fnmatch.fnmatch(path, FORMATS["mistral"]) for path in loaded):
        sizes = {path: size for path, size in sizes.items() if not fnmatch.fnmatch(path, "model*.safetensors*")}
    if "model.safetensors.index.json" in sizes:
        indexes = ["model.safetensors.index.json"]
    else:
        stems = {re.sub(r"-\d+-of-\d+", "", path) for path in loaded}
        indexes = [f"{stem}.index.json" for stem in sorted(stems) if f"{stem}.index.json" in sizes]
    for index in indexes:
        loaded |= _shards(index, sizes, read, label)
    if not loaded:
        raise HearthError(
            f"{label} has no weights that SGLang loads (*.safetensors, *.bin or *.pt at the top). "
            "Name the model's safetensors edition, not a GGUF or ONNX one."
        )
    if not indexes:
        _check_series(loaded, label)
    return sorted(path for path, size in sizes.items() if path in loaded or path in indexes or _is_extra(path, size))


def _shards(index: str, present: Collection[str], read: Callable[[str], bytes], label: str) -> set[str]:
    weight_map = parse_object(read(index), f"{index} of {label}").get("weight_map")
    if not isinstance(weight_map, dict):
        raise HearthError(f"{index} of {label} has no weight_map. Use a sound copy or another revision.")
    named = {str(shard).removeprefix("./") for shard in weight_map.values()}
    _refuse_missing([shard for shard in named if shard not in present], f"{index} names", label)
    return named


def _check_series(loaded: Collection[str], label: str) -> None:
    """With no index, a name like model-00001-of-00004 still says how many shards there are."""
    series: dict[tuple[str, str, str], set[int]] = {}
    for path in loaded:
        match = re.fullmatch(r"(.*-)(\d+)(-of-(\d{1,5})\.\w+)", path)
        if match:
            series.setdefault((match[1], match[3], match[4]), set()).add(int(match[2]))
    for (head, tail, count), seen in series.items():
        first = 0 if 0 in seen else 1
        absent = set(range(first, first + int(count))) - seen
        _refuse_missing([f"{head}{n:0{len(count)}d}{tail}" for n in absent], "the shards' names imply", label)


def _refuse_missing(missing: list[str], reason: str, label: str) -> None:
    if missing:
        names = ", ".join(map(repr, sorted(missing)[:5])) + (f" and {len(missing) - 5} more" if missing[5:] else "")
        raise HearthError(
            f"{label} is incomplete: {reason} {names}, missing from it. Use a complete copy or another revision."
        )


def _is_extra(path: str, size: int) -> bool:
    """Tokenizers, templates, code and small tensors beside the weights."""
    name = path.lower()
    if _FOREIGN_FOLDER.search(name) or _FOREIGN_FORMAT.search(name) or _TRAINING_STATE.search(name):
        return False
    if _TORCH_FORMAT.search(name):
        return size < _SIDE_FILE_LIMIT and not _WEIGHT_NAME.search(name)
    return not (name.startswith("consolidated") and ".safetensors" in name)
