"""A comparison on the simulated host: its request, and what is expected of one that nothing disturbs."""

from __future__ import annotations

from ansible_collections.hearth.sglang.plugins.module_utils.model import protocol

from .inventory import inventory

LOAD = {"concurrency": [1, 8], "requests": 1, "repeats": 2, "prompt_tokens": 64, "output_tokens": 8}
LOAD.update(prompts=[], fields={}, timeout=60)
SOUND = ("", "slow", "fails_routed")


def request(variants, own_cards=False, allow_downtime=True, resume=True):
    asked = {**inventory([]), "allow_downtime": allow_downtime}
    specs = [{**inventory([each])["wanted"]["services"][0], "standby": False} for each in variants.values()]
    asked["wanted"]["services"] = [{**spec, "state": "started"} for spec in specs]
    named = [{"name": name, "own_cards": own_cards and name != "live"} for name in variants]
    return protocol.Compare(asked, named, LOAD, resume)


def expect(witness, command, variants):
    """Returns the check for when the command has ended."""
    machine, (asked,), promotion = witness.machine, command.arguments, witness.memory.promotion
    calm = witness.is_calm() and machine.disk.free is None
    calm &= not (machine.lost_cards or machine.taken_cards or machine.taken_memory or machine.taken_ports)
    calm &= not any(engine.flaw for engine in machine.servers.engines())

    def check():
        if command.disturbed or not calm:
            return
        consented = asked.inventory["allow_downtime"] or not command.took_down
        witness.require(consented, "a comparison took an alias down unasked", command.took_down)
        if command.error:
            witness.require(
                "Nothing that serves was touched" in str(command.error), "a comparison failed", command.error
            )
            return
        witness.memory.promotion = promotion
        witness.require(witness.is_settled(), "a comparison did not return the host", witness.leftovers())
        for name, result in command.reply.items():
            right = (result["failure"] is None) == (variants[name].trait in SOUND)
            witness.require(right or result["resumed"], "a comparison misjudged a variant", result)

    return check
