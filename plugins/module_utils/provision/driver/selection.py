"""From a target and what the repository offers to one exact transaction. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...base.errors import HearthError
from ...base.system.packages.manager import Transaction
from ...base.versions import numbers
from . import family
from .decision import Target
from .distributions import Distribution


@dataclass(frozen=True)
class Selection:
    version: str
    pins: Mapping[str, str]  # every package of that release, installed or not
    transaction: Transaction


def select(
    target: Target,
    distribution: Distribution,
    offered: Mapping[str, Sequence[str]],
    members: Mapping[str, str],
    minimum: str,
) -> Selection:
    """`members` are the driver packages that are installed now. None of them stays at another version."""
    releases = _releases(offered)
    required = target.versioned(distribution)
    version = _newest_complete(target.request, required, releases, minimum)
    pins = releases[version]
    optional = [name for name in distribution.optional(family.branch(version)) if name in pins]
    same_flavour = distribution.required(family.branch(version), target.flavour)[-1] in members
    # What is tied to the outgoing flavour is left to the solver, which removes it for its conflicts.
    carried = [name for name in members if name in pins and (same_flavour or not family.is_flavoured(name))]
    install = {name: pins[name] for name in (*required, *optional, *carried)}
    return Selection(version, pins, Transaction(install, sorted(set(members) - set(pins))))


def _releases(offered: Mapping[str, Sequence[str]]) -> dict[str, dict[str, str]]:
    """Driver version -> package -> its newest build of that version."""
    releases: dict[str, dict[str, str]] = {}
    for name, builds in offered.items():
        for build in sorted(builds, key=numbers):
            version = family.driver_version(build)
            if version and family.is_member(name, build):
                releases.setdefault(version, {})[name] = build
    return releases


def _newest_complete(
    request: str, required: Sequence[str], releases: Mapping[str, Mapping[str, str]], minimum: str
) -> str:
    usable = sorted((each for each in releases if numbers(each) >= numbers(minimum)), key=numbers)
    matching = [version for version in usable if family.satisfies(version, request)]
    if not matching:
        raise HearthError(
            f"The repository has no driver {request}. From {minimum} up it has: {', '.join(usable) or 'none'}. "
            "Set nvidia_driver_version to one of those, or update the mirror."
        )
    for version in reversed(matching):
        if all(name in releases[version] for name in required):
            return version
    lacking = [name for name in required if name not in releases[matching[-1]]]
    complete = [version for version in usable if all(name in releases[version] for name in required)]
    raise HearthError(
        f"The repository has driver {matching[-1]} without {', '.join(lacking)} at that same version, and they only "
        f"work as a set. Update the mirror, or set nvidia_driver_version to a complete release"
        f"{': ' + ', '.join(complete) if complete else ''}."
    )
