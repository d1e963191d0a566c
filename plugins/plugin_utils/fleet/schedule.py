"""Which hosts change, and in which batches."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from ...module_utils.base.errors import HearthError
from ...module_utils.model.protocol import Surveyed
from .run import Batches, Fleet, HostProgress, Outcome, Run
from .sparing import Serving

Surveys = Mapping[str, Surveyed]


def clusters_to_restart(host: str, surveys: Surveys) -> list[str]:
    """Ranks start together, so one rank that must start takes the others with it."""
    starting = {(peer, name) for peer, it in surveys.items() for name, each in it["clusters"].items() if each["starts"]}
    return sorted(
        name
        for name, cluster in surveys[host]["clusters"].items()
        if not cluster["starts"] and any((peer, name) in starting for peer in cluster["hosts"])
    )


def leaders(surveys: Surveys) -> dict[str, str]:
    """The first host that needs each build that has no lock, that several need and that none has."""
    needs = [(build, host) for host, survey in surveys.items() for build in set(survey["unlocked"])]
    built, needed = {build for survey in surveys.values() for build in survey["packages"]}, [b for b, _host in needs]
    return {build: host for build, host in reversed(needs) if build not in built and needed.count(build) > 1}


def peers(host: str, progress: HostProgress, service: str = "") -> set[str]:
    """The hosts that share a model with this one, now or after the change: any model, or that of `service`."""
    known = [each["clusters"] for each in (progress.survey, progress.overview) if each]
    shared = [cluster for clusters in known for name, cluster in clusters.items() if service in ("", name)]
    found = {peer for cluster in shared for peer in cluster["hosts"]}
    if progress.destination:
        for edition in progress.destination["after"].values():
            found.update(edition["ranks"])
    return found - {host}


def whole_models(hosts: Sequence[str], missing: set[str], fleet: Fleet, service: str = "") -> list[str]:
    """Leave out a host whose model also needs one that cannot take part, and note that in its progress."""
    for host in hosts:
        if absent := ", ".join(sorted(peers(host, fleet[host], service) & missing)):
            message = f"It shares a model with {absent}, which is not in the run, cannot be reached or has failed."
            fleet[host].end(Outcome.NOT_STARTED, message)
    return [host for host in hosts if fleet[host].outcome is not Outcome.NOT_STARTED]


def together(hosts: Sequence[str], fleet: Fleet) -> Batches:
    """The hosts in order, with those that share a model in one group."""
    groups: list[set[str]] = []
    for host in hosts:
        linked = {host} | (peers(host, fleet[host]) & set(hosts))
        joined = linked.union(*(group for group in groups if group & linked))
        groups = [group for group in groups if not group & linked] + [joined]
    return sorted((sorted(group, key=hosts.index) for group in groups), key=lambda group: hosts.index(group[0]))


def service_to_restart(asked: str, started: Collection[str]) -> str:
    """With one started service, its name may be left out."""
    if asked in started or (not asked and len(started) == 1):
        return asked or next(iter(started))
    problem = f"No host runs a service '{asked}'." if asked else "Name the service with -e restart_service=NAME."
    raise HearthError(f"{problem} The started services are: {', '.join(sorted(started)) or 'none'}.")


def batch_size(written: object, hosts: int) -> int:
    match = re.fullmatch(r"([1-9]\d*) ?(%?)", str(written).strip())
    if not match:
        raise HearthError(f"promote_batch_size is {written!r}. Give a number of hosts, or a share such as 25%.")
    return max(1, hosts * int(match[1]) // 100) if match[2] else int(match[1])


def serving(fleet: Fleet) -> dict[str, Serving]:
    """The aliases of each host that takes callers. Only a survey knows which its change spares."""
    hosts = {}
    for host, progress in fleet.items():
        if not progress.overview or progress.overview["out_of_service"]:
            continue
        now = progress.overview["aliases"]
        if progress.survey:
            hosts[host] = Serving(now, progress.survey["interrupted"], progress.survey["aliases"])
        else:
            hosts[host] = Serving(now, now, now)
    return hosts


def rollback_batches(run: Run, fleet: Fleet) -> Batches:
    """In site.yml, last first: the finished hosts of a stopped rollout, if asked, and any half-committed model."""
    if run.rollback is not None:
        return run.rollback
    failed = {host for host, each in fleet.items() if each.outcome in (Outcome.FAILED, Outcome.LOST)}
    everywhere = run.undo_on_failure and run.halted
    stopped = {host for group in run.together if everywhere or failed.intersection(group) for host in group}
    going = {host for host in stopped if fleet[host].outcome is Outcome.COMMITTED}
    return [back for batch in reversed(run.promote) if (back := [host for host in batch if host in going])]


def require_waiting(approved: str, waiting: Collection[str]) -> None:
    """Refuse to approve a change that no host holds. `waiting` has the ids of those that are held."""
    if not waiting:
        raise HearthError(
            f"Change {approved} is not waiting for approval: it expired, the host restarted, or the "
            "inventory or the collection has changed since. Run site.yml without promote_approve to prove it again."
        )
    if approved not in waiting:
        raise HearthError(
            f"Change {approved} is not waiting for approval. What waits is {', '.join(sorted(set(waiting)))}. "
            "If you mean that, give its id as promote_approve."
        )
