"""What a plan says of the Hugging Face caches on a host."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from ...base.errors import HearthError
from ...model.findings import warning
from ...model.protocol import Inventory
from ...model.specs import CheckpointSpec, Finding
from ...provision.checkpoint.api import cache_with
from ...serving.release.binding import Binding


def mirror_with(inventory: Inventory, pinned: CheckpointSpec) -> str | None:
    with suppress(HearthError):  # a wrong setting is reported where it stops the download
        place, is_mirror = cache_with(pinned, inventory["settings"]["checkpoint"], ())
        return place if is_mirror else None
    return None


def unused(inventory: Inventory, binding: Binding) -> list[Finding]:
    """A warning for each model that would be downloaded although a cache has it."""
    services, messages = inventory["wanted"]["services"], []
    named = [each["env"][key] for each in services for key in ("HF_HUB_CACHE", "HF_HOME") if key in each["env"]]
    for specs in _awaited(inventory, binding):
        with suppress(HearthError):
            found = [(spec, *cache_with(spec, inventory["settings"]["checkpoint"], named)) for spec in specs]
            spec, place, is_mirror = next((each for each in found if each[1]), found[0])
            if place and not is_mirror:
                commit = "" if spec is specs[0] else ", at another commit, which a host with no pin then takes"
                messages.append(
                    f"{spec['repo']} would be downloaded, though the Hugging Face cache {place} holds it{commit}. "
                    f"To use that copy, add {place} to checkpoint_mirrors."
                )
    return [warning("hub-cache", message) for message in dict.fromkeys(messages)]


def _awaited(inventory: Inventory, binding: Binding) -> Iterator[list[CheckpointSpec]]:
    """Each checkpoint that is still to come, as pinned and as asked for. With the hub out of reach, there is no pin."""
    bound = {each.service["name"]: each for each in binding.candidates}
    for service in inventory["wanted"]["services"]:
        if service["name"] in bound:
            found = bound[service["name"]].checkpoints.values()
            yield from ([it["spec"], it["asked"]] for it in found if "repo" in it["spec"] and not it["ready"])
        else:
            yield from ([spec] for spec in (service["checkpoint"], service["draft"]) if spec and "repo" in spec)
