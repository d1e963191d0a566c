"""What the sharing stage looks at and does on the GPU host. on_host.py calls these."""

import json
import time
import urllib.request
from contextlib import suppress

from on_host import NO_PROXY, releases, routed_answer, run, show
from on_host_adapters import through_router


def _both_answer():
    with suppress(OSError):
        status, reply = through_router("/v1/embeddings", {"model": "gpu-suite-embed", "input": "A lighthouse."})
        return status == 200 and any(reply["data"][0]["embedding"]) and "Paris" in routed_answer()
    return False


def sharers():
    """Once both answer through the router: each one's process, fraction and pool, and how full their card is."""
    since, seen = time.time(), {}
    while not _both_answer():
        assert time.time() < since + 900, "The two services did not both answer within 15 minutes."
        time.sleep(1)
    for name, release in releases().items():
        url, headers = f"http://127.0.0.1:{release['port']}/server_info", {"Authorization": f"Bearer {release['key']}"}
        with NO_PROXY.open(urllib.request.Request(url, headers=headers), timeout=60) as reply:
            info = json.load(reply)
        seen[name] = {"tokens": info["max_total_num_tokens"], "fraction": info["mem_fraction_static"]}
        seen[name]["pid"] = show(release["unit"], "MainPID")["MainPID"]
    rows = run("nvidia-smi", "--query-gpu=uuid,memory.used,memory.total", "--format=csv,noheader,nounits")
    _uuid, used, total = next(row for row in rows.splitlines() if release["gpus"][0] in row).split(", ")
    return {"services": seen, "card_used": round(int(used) / int(total), 3)}


def start_in_order(names):
    """Through systemd alone, and the second while the first is still loading."""
    units = [releases()[name]["unit"] for name in names]
    run("systemctl", "stop", *units)
    for unit in units:
        run("systemctl", "start", unit)
        time.sleep(2)
    return sharers()


def kill_all():
    """At once, so that systemd starts them again at once."""
    run("systemctl", "kill", "--kill-who=main", "--signal=KILL", *(each["unit"] for each in releases().values()))
    time.sleep(2)
    return sharers()
