"""Turns each image, sound and video of a request into inline data, before SGLang's processor for the model sees it.

Left alone, the processors open paths and fetch any address, each in a way of its own.
"""

from __future__ import annotations

import asyncio
import base64
import copy
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .fetch import Rules, fetch

MODULE = "sglang.srt.managers.multimodal_processor"
FACTORY = "get_mm_processor"
NO_PLACE = (
    "ERROR: This SGLang has no {}, so callers' media URLs could not be checked. "
    "Upgrade hearth.sglang, or choose another engine."
)
KINDS = ("image", "audio", "video")
_SOURCES = ("url", "path", *KINDS)  # the keys of an item that is a mapping
# FFmpeg finds these in the first MiB of a sound or a video, and then opens the files and addresses that they list.
_PLAYLISTS = (b"#extm3u", b"ffconcat version", b"dash:profile", b"c=in ip4", b"c=in ip6", b"compositionplaylist")
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")


def may_be_taken_by(model: Path) -> bool:
    """False only for a folder that has no processor's files, and whose configuration speaks of no media."""
    try:
        config = (model / "config.json").read_bytes().lower()
        has_processor = any("processor" in path.name or "processing" in path.name for path in model.iterdir())
    except OSError:
        return True
    return has_processor or re.search(rb"vision|visual|image|video|audio|speech|mel_bins|mm_", config) is not None


def guard(rules: Rules, module: Any) -> None:
    make_processor = module.get_mm_processor

    def make_guarded_processor(*words: Any, **keys: Any) -> Any:
        processor = make_processor(*words, **keys)
        if not hasattr(processor, "process_mm_data_async"):
            raise RuntimeError(NO_PLACE.format("process_mm_data_async"))
        processor.process_mm_data_async = _guarded(rules, processor.process_mm_data_async)
        return processor

    module.get_mm_processor = make_guarded_processor


def _guarded(rules: Rules, process: Any) -> Any:
    threads, signature = ThreadPoolExecutor(64, "media"), inspect.signature(process)

    async def inlined(item: Any, kind: str) -> Any:
        if isinstance(item, (list, tuple)):
            return list(await asyncio.gather(*(inlined(each, kind) for each in item)))
        if isinstance(item, dict):
            return {key: await inlined(value, kind) if key in _SOURCES else value for key, value in item.items()}
        if hasattr(item, "url"):
            item = copy.copy(item)
            item.url = await inlined(item.url, kind)
        elif isinstance(item, str):
            if not item.startswith("data:"):
                item = await asyncio.get_running_loop().run_in_executor(threads, inline, item, kind, rules)
            if kind != "image":
                _refuse_a_playlist(item, kind)
        return item

    async def process_inline_data(*words: Any, **keys: Any) -> Any:
        keys = {**dict(zip(signature.parameters, words)), **keys}
        request = keys.get("request_obj")
        for kind in KINDS:  # a processor takes each from its arguments or from the request
            name = f"{kind}_data"
            given, attached = keys.get(name), getattr(request, name, None)
            if given is not None:
                keys[name] = await inlined(given, kind)
            if attached is not None:
                setattr(request, name, keys[name] if attached is given else await inlined(attached, kind))
        return await process(**keys)

    return process_inline_data


def _refuse_a_playlist(data_url: str, kind: str) -> None:
    start = data_url.find(",") + 1
    head = base64.b64decode(data_url[start : start + 1_500_000]).lower()
    if any(mark in head for mark in _PLAYLISTS):
        raise ValueError(f"The {kind} is a playlist. Send the {kind} itself.")


def inline(source: str, kind: str, rules: Rules) -> str:
    """A data URL for a web address or for bare base64. SGLang answers a ValueError with status 400."""
    if source.startswith(("http://", "https://")):
        content, declared = fetch(source, rules)
        media_type = declared if re.fullmatch(rf"{kind}/[\w.+-]+", declared) else f"{kind}/unknown"
        return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    if len(source) % 4 == 0 and _BASE64.fullmatch(source):  # a path can look like this too, and is then bad data
        return f"data:{kind}/unknown;base64,{source}"
    raise ValueError(f"The {kind} must be a data URL or an http(s) URL. Files of the server cannot be named.")
