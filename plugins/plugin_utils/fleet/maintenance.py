"""The order of a maintenance, and the outages that it would cause."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain

from ...module_utils.base.errors import HearthError
from ...module_utils.model.protocol import Serves
from . import schedule, sparing
from .run import Batches, Fleet, HostProgress
from .sparing import Serving

Looks = Mapping[str, Serves]  # of every host that answered, in the run or not


def is_unfinished(progress: HostProgress) -> bool:
    """Whether an earlier maintenance has left it out of service by failing."""
    mark = progress.overview and progress.overview["out_of_service"]
    return bool(mark and not mark["kept"])


def is_kept_out(progress: HostProgress) -> bool:
    mark = progress.overview and progress.overview["out_of_service"]
    return bool(mark and mark["kept"])


def batches(visits: Fleet, looks: Looks, canary: int, size: int) -> Batches:
    """A host that failed before goes first, so that the same fault stops the run before it reaches another.

    One that stays out of service is not proven, so it is no canary, and goes last.
    """
    hosts = sorted(visits, key=lambda host: (visits[host].stays_out, not is_unfinished(visits[host])))
    unfinished = sum(is_unfinished(each) and not each.stays_out for each in visits.values())
    first = min(unfinished, size) or canary
    return sparing.batches(schedule.together(hosts, visits), first, size, _serving(visits, looks))


def _serving(visits: Fleet, looks: Looks) -> dict[str, Serving]:
    hosts = {}
    for host, look in looks.items():
        if host not in visits:
            hosts[host] = Serving(look["healthy"], (), look["healthy"])
        elif visits[host].stays_out:
            hosts[host] = Serving(look["healthy"], look["healthy"], ())
        else:
            hosts[host] = Serving(look["healthy"], look["healthy"], look["committed"])
    return hosts


def outages(order: Batches, visits: Fleet, looks: Looks) -> dict[str, list[str]]:
    """The aliases that would have no host in service at some time, each with the hosts that are its last."""
    serving = _serving(visits, looks)
    answered = {host: set(each.now) for host, each in serving.items()}
    found: dict[str, list[str]] = {}
    for batch in order:
        leaving = [host for host in batch if host in answered]
        kept = set(chain(*(aliases for host, aliases in answered.items() if host not in batch)))
        for host in leaving:
            for alias in sorted(answered[host] - kept):
                found.setdefault(alias, []).append(host)
        for host in leaving:
            answered[host] = set(serving[host].afterwards)
    return found


def require_consent(order: Batches, visits: Fleet, looks: Looks) -> list[str]:
    """Returns a notice for each outage that is allowed."""
    if silent := [host for host in chain(*order) if host not in looks]:
        raise HearthError(f"{', '.join(silent)} did not say what it serves. See status.yml, and run this again.")
    notices, refused = [], []
    for alias, hosts in outages(order, visits, looks).items():
        sentence = f"No host but {' and '.join(hosts)} serves {alias} now"
        if all(visits[host].allows_outage for host in hosts):
            notices.append(f"OUTAGE: {sentence}, so it is down during that maintenance.")
        else:
            refused.append(f"{sentence}.")
    if refused:
        advice = "Bring another host into service first, or add -e allow_downtime=true."
        raise HearthError(" ".join([*refused, advice]))
    return notices
