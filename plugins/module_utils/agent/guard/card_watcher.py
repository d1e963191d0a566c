"""The guard's thread that tells the metrics and the journal of a dead card."""

from __future__ import annotations

from ...base.errors import HearthError
from ...model.machine import Machine
from ...provision.router.card_metrics import render_card_metrics
from ...provision.router.places import Places
from ...serving.generation.state import load_state
from ...serving.release.store import load_releases
from ...serving.reports import dead_cards
from . import boot
from .watchdog import WITHOUT_PROBES


def keep_watching_cards(machine: Machine) -> None:
    said: list[str] = []
    while True:
        try:
            news = look(machine)
        except (HearthError, OSError) as error:
            news = [f"the cards could not be looked at: {error}"]
        for line in news:
            if line not in said:
                machine.log(f"WARNING: {line}.")
        said = news
        machine.clock.sleep(machine.config.watchdog_interval or WITHOUT_PROBES)


def look(machine: Machine) -> list[str]:
    """Write the cards' metrics, and return a clause for each dead card. At a boot, some are only late."""
    users = dead_cards.cards_in_use(load_state(machine).current, load_releases(machine))
    path, facts = Places.of(machine.layout).cards, None
    if users and boot.is_over(machine):
        facts = machine.cards.facts(probe=False, holders=False)
    if facts is None or not dead_cards.can_be_judged(facts):
        machine.disk.remove(path)
        return []
    dead = dead_cards.find(users, facts)
    metrics = render_card_metrics(users, [card["uuid"] for card in dead]).encode()
    if machine.disk.read(path) != metrics:
        machine.disk.write(path, metrics)
    return [dead_cards.in_words(card) for card in dead]
