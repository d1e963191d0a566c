#!/usr/bin/python3 -IS
"""A stand-in for nvidia-smi. A card is held by the live processes that have its UUID in CUDA_VISIBLE_DEVICES.

Together they hold 85 % of it, unless a process sets FAKE_GPU_MIB, or is named `asleep`, as the engine double is then.
One with a gpu_share holds 85 % of that, and nothing while it waits for its turn. The log filter holds nothing.
`install.py` writes the state that this reads. It is not JSON, whose import would take a third of each call.
"""

import marshal
import os
import sys
import time

STATE = os.path.join(os.path.dirname(os.path.realpath(__file__)), "../../etc/fake-gpu/state.bin")
ASLEEP_MIB = 1000
UNITS = {"memory.total": "MiB", "memory.used": "MiB", "used_memory": "MiB", "utilization.gpu": "%"}
HEADINGS = {"used_memory": "used_gpu_memory"}
CARD_FIELDS = (
    "index uuid name pci.bus_id memory.total memory.used compute_cap driver_version mig.mode.current utilization.gpu"
)
HOLDER_FIELDS = "gpu_uuid pid used_memory process_name"


def holders(cards):
    found = []
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()):
        try:
            with open(f"/proc/{pid}/environ", "rb") as stream:
                text = stream.read().decode(errors="replace")
            if "CUDA_VISIBLE_DEVICES=" not in text:
                continue
            with open(f"/proc/{pid}/cmdline", "rb") as stream:
                name, *words = stream.read().decode(errors="replace").split("\0")
            with open(f"/proc/{pid}/comm", "rb") as stream:
                asleep = stream.read() == b"asleep\n"
        except OSError:
            continue
        if any(word.endswith("hearth_shield/log.py") for word in words[:2]):
            continue
        env = dict(entry.partition("=")[::2] for entry in text.split("\0"))
        visible = env.get("CUDA_VISIBLE_DEVICES", "").split(",")
        mib = ASLEEP_MIB if asleep else env.get("FAKE_GPU_MIB")
        if "HEARTH_GPU_SHARE" in env:
            if words[2:3] == ["share"] or any(word.startswith("--query-") for word in words):
                continue
            share = 0.85 * float(env["HEARTH_GPU_SHARE"])
            found += [(card, pid, name, mib or card["mib"] * share) for card in cards if card["uuid"] in visible]
            continue
        found += [(card, pid, name, mib) for card in cards if card["uuid"] in visible]
    return [
        {
            "gpu_uuid": card["uuid"],
            "pid": pid,
            "process_name": name,
            "used_memory": int(mib or card["mib"] * 0.85 / sum(other[0] is card and not other[3] for other in found)),
        }
        for card, pid, name, mib in found
    ]


def card_rows(state, cards):
    held = holders(cards)
    for index, card in enumerate(cards):
        stuck = card["number"] in state["stuck"]
        used = sum(holder["used_memory"] for holder in held if holder["gpu_uuid"] == card["uuid"])
        yield {
            "index": index,
            "uuid": card["uuid"],
            "name": card["name"],
            "pci.bus_id": f"00000000:{card['number'] + 1:02X}:00.0",
            "memory.total": card["mib"],
            "memory.used": used or (card["mib"] // 2 if stuck else 0),
            "compute_cap": card["capability"],
            "driver_version": state["driver"],
            "mig.mode.current": "Enabled" if card["number"] in state["mig"] else "Disabled",
            "utilization.gpu": 100 if stuck else 0,
        }


def table(rows, asked, known, style):
    fields = asked.split(",")
    for field in fields:
        if field not in known.split():
            print(f'Field "{field}" is not a valid field to query.\n')
            return 2
    units = {} if "nounits" in style else UNITS
    if "noheader" not in style:
        print(
            ", ".join(HEADINGS.get(field, field) + (f" [{UNITS[field]}]" if field in UNITS else "") for field in fields)
        )
    for row in rows:
        print(", ".join(f"{row[field]} {units.get(field, '')}".strip() for field in fields))
    return 0


def main(arguments):
    with open(STATE, "rb") as stream:
        state = marshal.load(stream)
    if state["hung"]:
        time.sleep(600)
    if state["failure"]:
        print(state["failure"][1])
        return state["failure"][0]
    cards = [state["cards"][number] for number in state["order"]]
    if not cards:
        print("No devices were found")
        return 6
    options = dict(argument.partition("=")[::2] for argument in arguments)
    if "--query-gpu" in options:
        return table(card_rows(state, cards), options["--query-gpu"], CARD_FIELDS, options["--format"])
    if "--query-compute-apps" in options:
        return table(holders(cards), options["--query-compute-apps"], HOLDER_FIELDS, options["--format"])
    if arguments == ["topo", "-m"]:
        print("".join(f"\tGPU{index}" for index in range(len(cards))))
        for index, card in enumerate(cards):
            print(f"GPU{index}", *(" X " if other is card else card["link"] for other in cards), sep="\t")
        return 0
    if arguments in ([], ["-L"]):
        for index, card in enumerate(cards):
            print(f"GPU {index}: {card['name']} (UUID: {card['uuid']})")
        return 0
    print(f"The stand-in does not know {arguments}.")
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
