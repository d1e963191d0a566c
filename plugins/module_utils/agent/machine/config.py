"""Reading the host's stored settings."""

from __future__ import annotations

from ...base.errors import Damaged, HearthError
from ...base.layout import CONFIG
from ...base.records import Twice
from ...model.config import HostConfig
from . import disk

CONFIG_COPY = CONFIG.with_suffix(".copy")


def stored_config() -> HostConfig | None:
    """None also if it and its copy are damaged, since site.yml writes both anew."""
    try:
        return Twice(disk, CONFIG, CONFIG_COPY, HostConfig.from_dict).read()
    except Damaged:
        return None


def load_config() -> HostConfig:
    config = stored_config()
    if config is None:
        raise HearthError(f"hearth.sglang has not been set up on this host, or {CONFIG} is lost. Run site.yml first.")
    return config
