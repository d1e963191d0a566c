"""A release's LoRA adapters: checkpoints under a role of their own, and any that its flags name."""

from __future__ import annotations

from ...model.release import Identity, Named
from ...sglang.adapters import flag_entries, name_in

ROLE = "adapter "  # and its name


def pinned_paths(release: Identity) -> dict[str, str]:
    """The folder of each adapter that we manage, by name."""
    roles = release.checkpoints.items()
    return {role.removeprefix(ROLE): each["path"] for role, each in sorted(roles) if role.startswith(ROLE)}


def adapters_of(release: Named) -> list[str]:
    """The names of a release's adapters, each of which is an alias too."""
    if not isinstance(release, Identity):
        return []
    return sorted([*pinned_paths(release), *map(name_in, flag_entries(release.args))])
