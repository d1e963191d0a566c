"""What it would take for this host to serve what is wanted, and what stands in the way. Reads only."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..base.errors import HearthError
from ..base.findings import error
from ..base.specs import Finding
from ..checkpoint import api as checkpoints
from .candidates import Binding, Candidate, bind
from .generations import adoption, damage, marks, wanted_members
from .peers import node_environment
from .releases import drifted_files, observed
from .request import Request
from .situation import Snapshot, Way, find_way
from .state import Generation, State, load_state, routes_of, started


@dataclass
class Outlook:
    request: Request
    facts: dict[str, Any]
    state: State  # with the adoption, if there is one, already committed
    binding: Binding
    adopts: bool
    adopted_routes: dict[str, str]  # alias -> release, of the servers that this run adopts
    target: Generation
    snapshot: Snapshot
    way: Way

    @classmethod
    def take(cls, request: Request, facts: dict[str, Any], pending: Generation | None = None) -> Outlook:
        state = load_state(request.layout)
        binding = bind(request, state, facts, pending)
        known = [*(each.release for each in binding.candidates), *(release for _spec, release in binding.adopted)]
        snapshot = Snapshot.take(request.layout, known)
        adopting = adoption(state, binding)
        routes = {
            alias: each["release"]
            for name, each in (adopting or {}).items()
            if name not in state.current["services"]
            for alias in each["aliases"]
        }
        if adopting:
            state.commit(state.draft(adopting, f"{request.run}-adoption", "adoption", state.current["pins"]))
            snapshot.routes.update(routes)
        target = state.draft(wanted_members(binding), request.run, "promotion", binding.pins)
        way = find_way(snapshot, state.current, target, restart=request.restart)
        return cls(request, facts, state, binding, bool(adopting), routes, target, snapshot, way)

    @property
    def new(self) -> list[Candidate]:
        """Candidates that are not stored releases yet."""
        return [each for each in self.binding.candidates if "files" not in self.snapshot.releases[each.release["id"]]]

    @property
    def drift(self) -> list[str]:
        wanted = [self.snapshot.releases[member["release"]] for member in self.target["services"].values()]
        return [path for release in wanted for path in drifted_files(release)]

    @property
    def changes(self) -> bool:
        repinned = self.request.update_gpu_pins and self.binding.gpu_pins != self.state.gpu_pins
        return bool(repinned or self.way.steps or self.adopts or self.drift or self.target != self.state.current)

    def outage_notices(self) -> dict[str, str]:
        """For each alias that would be down, how long that is likely to last."""
        notices = {}
        for alias, starts in self.way.outages.items():
            seconds = [self._last_start(release) for release in starts]
            length = "for an unknown time" if None in seconds else f"for about {sum(filter(None, seconds)):.0f} s"
            notices[alias] = f"{alias} will be down {length}, plus its gates"
        return notices

    def _last_start(self, release_id: str) -> float | None:
        """From this release's last start, or failing that its predecessor's."""
        before = self.state.current["services"].get(self.snapshot.releases[release_id]["service"])
        names = [release_id, *([before["release"]] if before else [])]
        return next(filter(None, (observed(self.request.layout, name).get("start_seconds") for name in names)), None)

    def estimate(self, candidate: Candidate) -> dict[str, Any]:
        """fit.api.estimate, with the bytes that are still to be downloaded."""
        from ..fit import api as fit

        store, settings = self.request.layout.checkpoints, self.request.settings["checkpoint"]
        found = {
            role: checkpoints.describe(each["spec"], store, settings) for role, each in candidate.checkpoints.items()
        }
        cards = [gpu for gpu in self.facts["gpus"] if gpu["uuid"] in candidate.release["gpus"]]
        missing = {candidate.checkpoints[role]["path"]: each["missing_bytes"] for role, each in found.items()}
        return {**fit.estimate(candidate.service, found["model"], cards, found.get("draft")), "missing": missing}

    def objections(self) -> list[Finding]:
        """What the operator must fix or allow before the plan may run."""
        found = list(self.binding.findings)
        for each in self.new:
            try:
                node_environment(each.release)
            except HearthError as failure:
                found.append(error("nodes", f"{each.service['name']}: {failure}"))
            if each.build and each.build.get("flags"):
                from ..engine import flags

                args = {**each.service["args"], **dict.fromkeys(each.service["files"], "FILE")}
                for finding in flags.check(each.build["flags"], args, each.build["version"]):
                    found.append({**finding, "message": f"{each.service['name']}: {finding['message']}"})
        for each in self.binding.candidates:
            for folder in each.checkpoints.values():
                if "path" in folder["spec"] and not folder["ready"]:
                    found.append(error("model-folder", f"{each.service['name']}: {folder['problem']}"))
        if not self.binding.findings:
            found += self._consent()
        return found

    def _consent(self) -> list[Finding]:
        options, current, found = self.request.settings["promote"], self.state.current, []
        if current["services"] and not self.target["services"] and not options["allow_empty"]:
            return [
                error(
                    "empty",
                    f"sglang_services is empty or missing, and this host serves {', '.join(current['services'])}. "
                    "Check the inventory's group names. To retire everything, add -e promote_allow_empty=true.",
                )
            ]
        returning = (marks(self.target["services"]) - marks(current["services"])) & set(self.state.rejected)
        if returning and not options["reinstall"]:
            found.append(
                error(
                    "rolled-back",
                    "The inventory still asks for what was rolled back. Put the inventory back to what generation "
                    f"{current['number']} runs, or fix it. To install it again anyway, add -e promote_reinstall=true.",
                )
            )
        owners = routes_of(self.target)
        allowed = {each.release["id"] for each in self.binding.candidates if each.service["allow_downtime"]}
        refused = [text for alias, text in self.outage_notices().items() if owners[alias] not in allowed]
        if refused and not self.request.allow_downtime:
            found.append(
                error(
                    "downtime",
                    f"The old and new releases cannot run together, so {'; '.join(refused)}. "
                    "Give the service other GPUs, or accept the outage with -e allow_downtime=true.",
                )
            )
        return found

    def require_way_back(self) -> None:
        staying = {member["release"] for member in self.target["services"].values()}
        leaving = {
            name: member for name, member in started(self.state.current).items() if member["release"] not in staying
        }
        problems = damage(self.request.layout, {**self.state.current, "services": leaving}, self.snapshot.releases)
        if problems and self.request.settings["promote"]["require_way_back"]:
            raise HearthError(
                f"Generation {self.state.committed} could not be started again, so there would be no way back: "
                f"{'; '.join(problems)}. Repair it with its own inventory, or add -e promote_require_way_back=false."
            )
