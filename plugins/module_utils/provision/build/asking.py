"""Adding to a finished build's record what it says when asked. Nothing else of it changes, so nothing restarts."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...base.files import write_record
from ...base.layout import Layout
from ...model.advice import Advice
from . import store
from .image import Runtime
from .probe import Probe


def ask(layout: Layout, build_id: str, settings: Mapping[str, Any]) -> bool:
    """Keep the answer in the build's record, or why there was none. Returns whether the record has changed."""
    with store.building(layout):
        record = store.finished(layout, build_id)
        if record is None or record.get("description", {}).get("flags"):
            return False
        if record["kind"] == "image":
            probe = Runtime(record["runtime"], settings).probe(record["image"] or "", record["overlay"], gpus=False)
        else:
            probe = Probe(record["python"])
        description = probe.ask("-B")  # or it could leave bytecode among files that are already listed
        if description == record.get("description"):
            return False
        if "flags" in description:
            record.pop("flags", None)
        write_record(Path(record["path"]) / store.RECORD, {**record, "description": description})
    return True


def keep_advice(layout: Layout, build_id: str, key: str, advice: Advice) -> None:
    with store.building(layout):
        record = store.finished(layout, build_id)
        if record is not None:
            record["advice"] = {**record.get("advice", {}), key: advice}
            write_record(Path(record["path"]) / store.RECORD, record)
