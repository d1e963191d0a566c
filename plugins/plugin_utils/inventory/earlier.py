"""The pins of a service that was set up by a version which kept none. earlier.json has what those versions supplied.

Its entry 0.1.1 has only the recipes that started another engine than in 0.2.0. Never edit it.
"""

from __future__ import annotations

import json
from pathlib import Path

from ...module_utils.base.versions import numbers
from ...module_utils.model.pins import Earlier, Pinned, pin_name
from . import supply


def texts_of(pinned: Pinned) -> dict[str, str]:
    """All that a host keeps to, by the pin's name."""
    texts = dict(pinned["texts"])
    for service, earlier in pinned["earlier"].items():
        texts.update({pin_name(service, what): text for what, text in _supplied(earlier).items()})
    return texts


def _supplied(earlier: Earlier) -> dict[str, str]:
    """Only for the recipe and the version that it runs, since naming another takes today's."""
    versions = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    then, version, found = versions["0.2.0"], earlier["version"], {}
    if earlier["recipe"]:
        for path, text in {**then["recipes"], **versions[earlier["collection"]]["recipes"]}.items():
            found[supply.recipe_file(earlier["recipe"], path)] = text
    if version == then["default_version"]:
        found[supply.DEFAULT_VERSION] = version
    for name, texts in then["patches"].items():
        newest = found[supply.patch_for(name, None)] = texts[max(texts, key=numbers)]
        must_fit = earlier["wheel"] or name == then["default_patch"]
        if version:
            found[supply.patch_for(name, version)] = texts.get(version, "" if must_fit else newest)
    if version:
        found[supply.lock_of(version)] = then["locks"].get(version, "")
        has_default = version in then["patches"][then["default_patch"]]
        found[supply.default_patches_of(version)] = then["default_patch"] if has_default else ""
    return found
