"""Finding the stored release that a wanted one is. An id is only a name, and the content decides. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ...base.files import digest
from ...model.build import Build
from ...model.description import description_of
from ...model.release import AdoptedServer, Identity, Named, Release, content
from ...model.specs import Cluster
from ...sglang.spelling import canonical


class Matcher:
    """Names wanted releases after the stored ones that they equal. Of several, it prefers those in `serving`."""

    def __init__(self, stored: Mapping[str, Release], serving: Collection[str]) -> None:
        self._stored = sorted(stored.values(), key=lambda each: each.id not in serving)
        self._taken = set(stored)
        self._serving = [each for each in self._stored if each.id in serving]

    def ours(self, wanted: Identity, build: Build | None) -> Identity:
        """The release with the id of the stored one that it equals, or else with one that no stored release has."""
        name = self._id(wanted, build)
        return wanted if name == wanted.id else wanted.named(name)

    def adopted(self, wanted: AdoptedServer) -> AdoptedServer:
        return replace(wanted, id=self._id(wanted, None))

    def rendezvous_in_use(self, wanted: Identity, build: Build | None) -> str | None:
        """Where the ranks meet of a serving release that differs from the wanted one in that at most."""
        for each in self._serving:
            if each.cluster and wanted.cluster:
                moved = replace(wanted, **meeting_at(each.cluster["address"], wanted.cluster, wanted.args))
                if _normalised(moved, build) == _normalised(each, build):
                    return each.cluster["address"]
        return None

    def _id(self, wanted: Named, build: Build | None) -> str:
        normal = _normalised(wanted, build)
        for each in self._stored:
            if each.service == wanted.service and _normalised(each, build) == normal:
                return each.id
        name = wanted.id
        while name in self._taken:
            name = f"{wanted.service}-{digest(name, 8)}"
        return name


def meeting_at(address: str, cluster: Cluster, args: Mapping[str, Any]) -> dict[str, Any]:
    """The `cluster` and the `args` of a service or a release, with another rendezvous."""
    moved = {flag: address if value == cluster["address"] else value for flag, value in args.items()}
    return {"cluster": {**cluster, "address": address}, "args": moved}


def _normalised(release: Named, build: Build | None) -> dict[str, Any]:
    """A release's content, with flags spelt as the wanted build takes them. One of another build differs anyway."""
    found = content(release)
    if isinstance(release, Identity):
        description = description_of(build)
        found["args"] = canonical(description, release.args)
        found["secrets"] = [canonical(description, release.secrets["args"]), release.secrets["env"]]
    return found
