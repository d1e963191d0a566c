"""Checking flags on the controller, against the help that real builds printed. The host asks the build itself."""

from __future__ import annotations

import re

from ...module_utils.base.versions import numbers
from ...module_utils.model.specs import EngineSpec, ServiceSpec
from ...module_utils.sglang import flags
from ...module_utils.sglang.versioned import RENAMES
from .. import shipped
from .engines import version_in_tag
from .problems import Problems

PARSERS = ("tool-call-parser", "reasoning-parser")
_OFFICIAL = re.compile(r"(docker\.io/)?lmsysorg/sglang:")


def recorded_versions() -> list[str]:
    names = (path.stem.removeprefix("sglang-") for path in (shipped.ROOT / "locks").glob("sglang-*.help"))
    return sorted(names, key=numbers)


def _nearest(version: str) -> str | None:
    earlier = [known for known in recorded_versions() if numbers(known) <= numbers(version)]
    return earlier[-1] if earlier else None


class FlagCheck:
    """What is known of an engine's flags: exactly, or from the nearest recorded version.

    The version in an image's tag or a git ref decides how flags are judged, but not how they are spelt: the spelling
    is part of a release's id.
    """

    def __init__(self, engine: EngineSpec, default_version: str, host_only: bool = False) -> None:
        self.version = engine.get("version")
        self._nearest = _nearest(self.version or default_version) or default_version
        self._flags = shipped.known_flags(self._nearest) or {}
        tag = version_in_tag(engine)
        self._judge = (_nearest(tag) or recorded_versions()[0]) if tag else self._nearest
        self._judged = shipped.known_flags(self._judge) or {}
        self._released = tag if tag and _OFFICIAL.match(engine.get("image", "")) else self.version
        own_patches = any(patch["name"] not in shipped.patch_names() for patch in engine.get("patches", ()))
        self._exact = self._judge == self._released and not own_patches
        self._host_only = host_only
        self.stated_version = tag or self.version

    def translates_for(self, flag: str) -> str | None:
        """The version whose names the flag is to be given."""
        return self.version or (self._released if self._exact and flag not in self._judged else None)

    def expanded(self, flag: str) -> str:
        """The one flag that this is the start of, as argparse finds it. A name that some version has is left alone."""
        fits = {each.get("same_as", name) for name, each in self._judged.items() if name.startswith(flag)}
        whole = _versions_with(flag) or any(flag == rename.old for rename in RENAMES)
        on_trust = self._host_only and not any(name.endswith("api-key") for name in fits)
        return fits.pop() if len(fits) == 1 and not whole and not on_trust else flag

    def proper_name(self, flag: str) -> str:
        return self._flags.get(flag, {}).get("same_as", flag) if self._nearest == self.version else flag

    def negates(self, flag: str) -> bool:
        """Whether turning the flag off takes a --no- form."""
        return f"no-{flag}" in self._flags

    def leaves_to_the_build(self, flag: str) -> bool:
        """Whether only the build can say what turning the flag off takes."""
        return not (self.negates(flag) or (self._exact and flag in self._flags))

    def takes(self, flag: str) -> str | None:
        count = self._flags.get(flag, {}).get("takes", "?")
        return {"0": "none", "1": "one", "?": None}.get(count, "many")

    def report(self, spec: ServiceSpec, problems: Problems) -> None:
        for flag, value in {**spec["args"], **{flag: file["name"] for flag, file in spec["files"].items()}}.items():
            key = f"{'files' if flag in spec['files'] else 'args'}.{flag}"
            if (flag, value) == ("reasoning-parser", "minimax-append-think"):
                advice = "The parser minimax moves it to reasoning_content, where most clients expect it."
                problems.note(key, f"This parser leaves the thinking in the answer, after <think>. {advice}")
            for finding in flags.check(self._judged, {flag: value}, self._judge):
                message = finding["message"]
                if finding["code"] == "flag-unknown":
                    message = self._of_another_version(flag) or message
                if finding["level"] != "error":
                    if self._exact:
                        problems.note(key, message)
                elif self._exact and not self._host_only:
                    problems.error(key, message)
                elif flag in PARSERS and not self._host_only and not _some_version_accepts(flag, value):
                    problems.error(key, f"{message} If this engine has it, set `engine.check_flags_on_host: true`.")
                else:
                    problems.note(key, f"{message} This engine may differ: the host asks it before anything stops.")

    def _of_another_version(self, flag: str) -> str | None:
        having = _versions_with(flag)
        if not having:
            return None
        version, which = (having[-1], "last") if numbers(having[-1]) < numbers(self._judge) else (having[0], "first")
        return (
            f"SGLang {self._judge} has no flag --{flag}. The {which} version that we know to have it is {version}. "
            f"Remove it, or set `engine: {{version: {version}}}`."
        )


def _versions_with(flag: str) -> list[str]:
    return [version for version in recorded_versions() if flag in (shipped.known_flags(version) or {})]


def _some_version_accepts(flag: str, value: object) -> bool:
    known = (shipped.known_flags(version) or {} for version in recorded_versions())
    return any(value in one.get(flag, {}).get("choices", ()) for one in known)
