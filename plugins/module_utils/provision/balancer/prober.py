"""The daemon beside a balancer's nginx, which has no health checks of its own.

It asks every host once a second, and replaces the route table when an answer changes. A host that falls silent is out
after two timeouts, so within four seconds. There is no guard on this machine, so it also renews the certificate.
"""

from __future__ import annotations

import json
import logging
import os
import threading
import time
import traceback
from typing import Any

from ...base.errors import HearthError
from ...base.files import has_content, read_if_sound, read_record
from ...base.layout import Layout
from ..router.access import callers_digests
from ..router.certificate import keep_renewing
from ..router.metrics import write_hosts
from ..router.places import write_for_router
from .hosts import Host, ProberPlaces
from .probe import TIMEOUT, Alias, Answer, Probe, probes_of
from .table import NOT_ASKED, Sighting, table_of

PAUSE = 1
AWAY = Alias(state="away", context_length=None)
log = logging.getLogger("prober")


class Prober:
    def __init__(self, layout: Layout) -> None:
        self.places = ProberPlaces(layout)
        record = read_record(self.places.hosts) or {}
        remembered = (read_if_sound(self.places.aliases) or {}).get("hosts", {})
        hosts = [Host(**each) for each in record["hosts"]]
        authorities = self.places.balancer.authorities.read_text() if any(host.tls for host in hosts) else ""
        self.probes = probes_of(hosts, authorities, record["shared_names"])
        self.fleet = {}
        for host in hosts:
            self.fleet[host] = Sighting(aliases=dict.fromkeys(remembered.get(host.name, ()), AWAY))
        self.news = threading.Event()

    def watch(self, probe: Probe) -> None:
        while True:
            self.look(probe)
            time.sleep(PAUSE)

    def look(self, probe: Probe) -> None:
        """One late answer must not cost a host its conversations, so bad news has to be heard twice."""
        before, sighting = self.fleet[probe.host], self._ask(probe)
        if not sighting.answer or _has_slow_engine(sighting.answer):
            sighting = self._ask(probe)
        if not sighting.answer:
            probe.forget_address()
        if sighting.problem != before.problem:
            log.info("%s is %s.", probe.host.name, f"out: {sighting.problem}" if sighting.problem else "in")
        if sighting != before:
            self.fleet[probe.host] = sighting
            self.news.set()

    def _ask(self, probe: Probe) -> Sighting:
        known = self.fleet[probe.host].aliases
        try:
            answer = probe.ask(callers_digests(self.places.balancer))
        except HearthError as error:
            return Sighting(None, str(error), known)
        return Sighting(answer, "", answer.aliases or dict.fromkeys(known, AWAY))  # it has none just after a boot

    def publish(self) -> None:
        fleet, balancer = dict(self.fleet), self.places.balancer
        write_for_router(balancer.table, json.dumps({"format": 1, **table_of(fleet)}) + "\n")
        aliases = {host.name: sorted(each.aliases) for host, each in fleet.items()}
        record = json.dumps({"format": 1, "hosts": aliases}) + "\n"
        try:
            write_hosts(balancer, {host.name: each.answer is not None for host, each in fleet.items()})
            if not has_content(self.places.aliases, record):
                write_for_router(self.places.aliases, record)
        except OSError as error:  # the table is in memory, and a full disk must not stop it
            log.warning("%s", error)

    def serve(self) -> None:
        for probe in self.probes:
            threading.Thread(target=self.watch, args=(probe,), daemon=True).start()
        threading.Thread(target=keep_renewing, args=(self.places.balancer, log.info), daemon=True).start()
        # Until then, the table of the last prober is better than one that lacks most hosts.
        deadline = time.monotonic() + 2 * TIMEOUT + PAUSE
        while time.monotonic() < deadline and any(each.problem == NOT_ASKED for each in self.fleet.values()):
            time.sleep(0.02)
        while True:
            self.news.clear()
            self.publish()
            self.news.wait()


def _has_slow_engine(answer: Answer) -> bool:
    return any(alias["state"] == "slow" for alias in answer.aliases.values())


def _end(failure: Any) -> None:
    """A host whose thread has died would stay as it last was. systemd starts the prober again."""
    traceback.print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)
    os._exit(1)


def main(layout: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    threading.excepthook = _end
    Prober(Layout.from_dict(json.loads(layout))).serve()
