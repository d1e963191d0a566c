"""The controller's early check of flags and variables, against the descriptions that ship with the collection.

A description refuses only on the version that it was recorded from. The host asks the build itself.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils.base.versions import numbers
from ...module_utils.model.description import Description
from ...module_utils.model.specs import EngineSpec, Finding, ServiceSpec
from ...module_utils.sglang import flags, reserved, spelling
from .. import shipped
from .engines import DEFAULT_VERSION, version_in_tag
from .problems import Problems

_OFFICIAL = re.compile(r"(docker\.io/)?lmsysorg/sglang:|https://github\.com/sgl-project/sglang(\.git)?$")


class FlagCheck:
    """`description` is the engine's own if `exact`, and otherwise only that of the nearest version."""

    def __init__(self, engine: EngineSpec, host_only: bool = False) -> None:
        self.stated_version = version_in_tag(engine) or engine.get("version")
        self._version = _nearest(self.stated_version or DEFAULT_VERSION)
        self.description = shipped.description(self._version)
        released = "version" in engine or bool(_OFFICIAL.match(engine.get("image") or engine.get("git", "")))
        own_patches = any(patch["name"] not in shipped.patch_names() for patch in engine.get("patches", ()))
        self.exact = released and self._version == self.stated_version and not own_patches
        self._host_only = host_only

    def expanded(self, flag: str) -> str:
        """The one flag that this is the start of, as argparse finds it. A name that some version has is left alone."""
        whole = spelling.completed(self.description, flag)
        if whole is None or _versions_with(flag) or (self._host_only and whole not in reserved.KEYS):
            return flag
        return whole

    def takes(self, flag: str) -> str | None:
        """How many words follow the flag, as in a Flag."""
        return self.description["flags"].get(flag, {}).get("takes")

    def report(self, spec: ServiceSpec, problems: Problems) -> None:
        for (flag, value), advice in reserved.SURPRISES.items():
            if spec["args"].get(flag) == value:
                problems.note(f"args.{flag}", advice)
        found = list(_findings(self.description, spec, self._version))
        if self.exact and not self._host_only:
            for key, finding in found:
                report = problems.error if finding["level"] == "error" else problems.note
                report(key, self._explained(key, finding))
            return
        for key, finding in found:
            if finding["level"] == "error" and (self.exact or not _some_version_accepts(spec, key)):
                problems.note(
                    key, f"{finding['message']} This engine may differ: the host asks it before anything stops."
                )
            elif self.exact:
                problems.note(key, finding["message"])

    def _explained(self, key: str, finding: Finding) -> str:
        """For a flag that only other versions have, name the nearest of them."""
        flag = key.partition(".")[2]
        having = _versions_with(flag)
        if finding["code"] != "flag-unknown" or finding["level"] != "error" or not having:
            return finding["message"]
        earlier = numbers(having[-1]) < numbers(self._version)
        version, which = (having[-1], "last") if earlier else (having[0], "first")
        return (
            f"SGLang {self._version} has no flag --{flag}. The {which} version that we know to have it is {version}. "
            f"Remove it, or set `engine: {{version: {version}}}`."
        )


def _findings(description: Description, spec: ServiceSpec, version: str) -> Iterator[tuple[str, Finding]]:
    """Each with the key of the service that it concerns."""
    args = {**spec["args"], **{flag: file["name"] for flag, file in spec["files"].items()}}
    for flag, finding in flags.check(description, args, version):
        yield f"{'files' if flag in spec['files'] else 'args'}.{flag}", finding
    names = [name for name in spec["env"] if name not in spec["carried_env"]]
    for name, finding in flags.check_variables(description, names, version):
        yield f"env.{name}", finding


def _nearest(version: str) -> str:
    """The last described version that is not after this one, or else the first."""
    known = shipped.described_versions()
    return max([known[0], *(each for each in known if numbers(each) <= numbers(version))], key=numbers)


def _versions_with(flag: str) -> list[str]:
    return [version for version in shipped.described_versions() if flag in shipped.description(version)["flags"]]


def _some_version_accepts(spec: ServiceSpec, key: str) -> bool:
    for version in shipped.described_versions():
        found = _findings(shipped.description(version), spec, version)
        if not any(place == key and finding["level"] == "error" for place, finding in found):
            return True
    return False
