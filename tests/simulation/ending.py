"""How each sequence must end: the host settles by itself, and the next site.yml converges."""

from __future__ import annotations

from ansible_collections.hearth.sglang.plugins.module_utils.serving.change import damage
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.lease import pending_change
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import sleepers
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases

from .inventory import NAMES
from .story import HOUR
from .witness_standby import SLACK


def settle(story):
    """First with whatever is wrong still wrong, which may cost only the releases that it concerns."""
    witness, clock = story.witness, story.clock

    def down():
        return witness.down(story.memory.committed)

    def serves_what_it_can():
        return not down() and not pending_change(story.machine)

    witness.require(clock.run(2 * HOUR, lambda: not story.running()), "a command never ended")
    if clock.run(HOUR, lambda: all(map(witness.gives_way, down()))):
        story.machine.repair()
        if clock.run(HOUR, witness.is_settled if witness.is_sound() else serves_what_it_can):
            return
    why = witness.why_down(down()[0]) if down() else "something is left over"
    witness.require(False, f"never settled: {why}", down() or witness.leftovers())


def converge(story):
    witness, kind = story.witness, f"site.yml did not converge: {story.witness.circumstance()}"
    story.services = {name: each._replace(trait="") for name, each in story.services.items()}
    for unit in story.machine.servers.units.values():
        unit.mishaps.clear()
    lost = witness.damaged - load_releases(story.machine).keys()  # the manual has the operator stop these
    by_hand = [engine for engine in story.machine.servers.engines() if engine.hung or engine.release.id in lost]
    for engine in by_hand:  # the settling has judged the hung ones that the guard could have mended
        story.machine.servers.stop(engine.release, 120)
    story.clock.run(HOUR, lambda: all(each.ready for each in story.machine.servers.engines()))  # one may be restarting
    command = story.site(reinstall=True, require_way_back=False)
    if "The cards were renumbered" in str(command.error):  # an index was first used while a card was lost
        command = story.site(reinstall=True, require_way_back=False, update_gpu_pins=True)
    if witness.damaged and "only a working server can be adopted" in str(command.error):  # both its records are lost
        story.adopt = False
        command = story.site(reinstall=True, require_way_back=False, update_gpu_pins=True)
    if command.succeeded and command.reply:
        command = story.site(reinstall=True, require_way_back=False)
        witness.require(not command.reply, kind, "The second run found work.")
    witness.stopped_by_hand.clear()
    answered = {alias for each in story.services.values() if each.state == "started" for alias in each.aliases}
    wanted = {
        name: (tuple(sorted(set(each.aliases) - (set() if each.state == "started" else answered))), each.state)
        for name, each in story.services.items()
    }
    served = {name: member[1:] for name, member in story.memory.committed.items() if name in NAMES}
    witness.require(command.succeeded, kind, command.error)
    left = damage.report(story.machine) if command.succeeded else []
    witness.require(not left, kind, left)
    witness.require(served == wanted, kind, f"{served} is not {wanted}")
    if sleepers.load(story.machine):  # the guard ends an overdue standby only between changes
        story.clock.run(30, witness.is_settled)
    witness.require(witness.is_settled(), kind, witness.down(story.memory.committed) or witness.leftovers())
    if any(map(witness.is_on_standby, story.machine.servers.engines())):
        story.clock.run(story.machine.config.standby_seconds + SLACK)
        witness.require(witness.is_settled(), "a standby did not end", witness.leftovers())
