"""What a new patch costs on an engine that is already built: real SGLang, from its lock.

It downloads the whole environment, unless UV_CACHE_DIR names a warm cache on the file system of /var/tmp.
"""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.base.progress import human_bytes
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, uv
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build.disk import bytes_used
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

VERSION = "0.5.23"
MOST_DISK = 0.05


def measure() -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="hearth-bench-") as folder:
        layout = Layout(opt=Path(folder, "opt"), state=Path(folder, "state"))
        settings = {"cache_dir": os.environ.get("UV_CACHE_DIR")}
        cache = uv.cache_folder(layout, settings)

        def build(*patches: str) -> tuple[Path, float, set[Path]]:
            spec = {"version": VERSION, "lock": shipped.lock(VERSION)}
            started = time.monotonic()
            record = api.ensure(
                {**spec, "patches": [shipped.patch(name, VERSION) for name in patches]}, layout, settings
            )
            return Path(record["path"]), time.monotonic() - started, set(cache.glob("archive-v*/*/*.dist-info"))

        first, first_seconds, before = build("redact-api-keys")
        second, second_seconds, after = build("redact-api-keys", "sm120-all-reduce")
        whole = bytes_used(first)
        added = bytes_used(first, second) - whole
    downloaded = len(after - before)
    return [
        {
            "name": "new patch: disk / first build",
            "value": added / whole,
            "target": f"<= {MOST_DISK}",
            "ok": added / whole <= MOST_DISK,
            "detail": f"{human_bytes(added)} beside {human_bytes(whole)}",
        },
        {
            "name": "new patch: packages downloaded",
            "value": downloaded,
            "target": "0",
            "ok": bool(before) and not downloaded,
            "detail": f"{len(before)} cached; built in {second_seconds:.0f} s, the first in {first_seconds:.0f} s",
        },
    ]
