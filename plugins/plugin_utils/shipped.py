"""The patches, locks and descriptions of builds that come with the collection."""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path

from ..module_utils.base.errors import HearthError
from ..module_utils.base.spelling import suggest
from ..module_utils.base.versions import numbers
from ..module_utils.model.description import Description
from ..module_utils.model.specs import TextFile

ROOT = Path(__file__).resolve().parents[2]


def patch_names() -> list[str]:
    return sorted(path.stem for path in (ROOT / "patches").iterdir() if path.is_dir() or path.suffix == ".patch")


def patch(name: str, version: str | None) -> TextFile:
    """A shipped patch as written for `version`. With None (a git or image engine), the newest text."""
    if name not in patch_names():
        fix = suggest(name, patch_names())
        raise HearthError(f"No shipped patch is called {name!r}. {fix} Give a patch of your own by its path.")
    texts = patch_texts(name)
    newest = max(texts, key=numbers)
    if version is None or version in texts:
        return {"name": name, "content": texts[version or newest]}
    fixed = _header(texts[newest], "Fixed-in")
    if fixed and numbers(version) >= numbers(fixed[0]):
        raise HearthError(f"SGLang needs no patch {name} from {fixed[0]} on. Remove it from the engine's patches.")
    raise HearthError(
        f"The patch {name} fits SGLang {', '.join(sorted(texts, key=numbers))}, not {version}. "
        "Remove it from the engine's patches, or give an adapted copy by its path."
    )


def patch_texts(name: str) -> dict[str, str]:
    """A patch's text for each version that it fits."""
    folder = ROOT / "patches" / name
    paths = folder.glob("*.patch") if folder.is_dir() else [folder.with_name(f"{name}.patch")]
    texts = [path.read_text(encoding="utf-8") for path in paths]
    return {version: text for text in texts for version in _header(text, "Fits")}


def lock(version: str) -> str | None:
    """The requirements that pin this version's whole environment, if we ship them."""
    return _read(f"sglang-{version}.txt")


@functools.cache
def described_versions() -> list[str]:
    """Those whose description we ship, oldest first."""
    return sorted((path.stem.removeprefix("sglang-") for path in (ROOT / "locks").glob("sglang-*.json")), key=numbers)


@functools.cache
def description(version: str) -> Description:
    """What a real build of a described version said of itself."""
    found: Description = json.loads((ROOT / "locks" / f"sglang-{version}.json").read_bytes())
    return found


def _read(name: str) -> str | None:
    path = ROOT / "locks" / name
    return path.read_text(encoding="utf-8") if "/" not in name and path.is_file() else None


def _header(text: str, field: str) -> list[str]:
    line = re.search(rf"^{field}: (.*)$", text, re.MULTILINE)
    return line[1].replace(",", " ").split() if line else []
