"""A service's flags and variables as its build takes them, and what the build's description says against them."""

from __future__ import annotations

from ...base.system.secrets import hide
from ...model.build import Build
from ...model.description import description_of
from ...model.findings import warning
from ...model.specs import Finding, ServiceSpec
from ...sglang import flags
from ...sglang.spelling import canonical

# The codes of findings about what the canonical flags do not show, and which therefore makes no new release.
UNSEEN = ("flag-off", "flag-twice")


def spelt_for(build: Build | None, service: ServiceSpec) -> ServiceSpec:
    """The service with its flags and variables as the build takes them.

    With no build yet, only what needs no description is done.
    """
    description, left_out = description_of(build), _left_out(build, service)
    spelt, secrets = service.copy(), service["secrets"].copy()
    spelt["args"] = canonical(description, service["args"])
    secrets["args"] = canonical(description, secrets["args"])
    spelt["env"] = {name: value for name, value in service["env"].items() if name not in left_out}
    secrets["env"] = {name: value for name, value in secrets["env"].items() if name not in left_out}
    spelt["secrets"] = secrets
    return spelt


def findings(build: Build, service: ServiceSpec) -> list[Finding]:
    """What the build's description says against a service, as that was written."""
    description = description_of(build)
    version = build["version"]
    left_out = _left_out(build, service)
    args = {**service["args"], **service["secrets"]["args"], **dict.fromkeys(service["files"], "FILE")}
    names = [name for name in service["env"] if name not in left_out]
    pairs = [*flags.check(description, args, version), *flags.check_variables(description, names, version)]
    found = [finding for _name, finding in pairs]
    for name, advice in left_out.items():
        message = f"The recipe's {name} is left out, since SGLang {version} has removed it and says: {advice}."
        found.append(Finding(level="info", code="variable-removed", message=message))
    if "failure" in description:
        found.append(warning("undescribed", f"Its build could not say what it accepts: {description['failure']}"))
    if not description["flags"]:
        for name in [name for name, value in args.items() if value is False]:
            message = f"{name}: false only leaves the flag out. If it is on by default, write no-{name}: true."
            found.append(warning("flag-off", message))
    return [{**each, "message": hide(each["message"], service["secrets"]["texts"])} for each in found]


def _left_out(build: Build | None, service: ServiceSpec) -> dict[str, str]:
    """The variables that a recipe set for another engine, and this one has removed, with its advice."""
    removed = description_of(build).get("removed_variables", {})
    return {name: removed[name] for name in service["carried_env"] if name in removed}
