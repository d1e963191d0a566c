"""What the adapters stage does on the GPU host. on_host.py calls these."""

import json
import shutil
import urllib.error
import urllib.request
from pathlib import Path

from adapter import make_adapter
from on_host import HERE, NO_PROXY, installed, read, state_dir

FOLDER = HERE / "adapters"
# Enough to change a small model's wording, and too little to break it.
SPREADS = {"tuned": 0.06, "idle": 0}


def make_adapters(model):
    """For the suite's model, which `install` has fetched. Returns their folders by name."""
    config = read(Path(installed(model)["checkpoints"]["model"]["path"], "config.json"))
    return {name: str(make_adapter(FOLDER / name, config, spread=spread)) for name, spread in SPREADS.items()}


def remove_adapters():
    shutil.rmtree(FOLDER, ignore_errors=True)


def through_router(path, body):
    """The status and the reply."""
    addresses, key = (read(state_dir() / "router" / name) for name in ("addresses.json", "local-key.json"))
    url = f"http://127.0.0.1:{(addresses['local'] or addresses['public'])[1]}{path}"
    headers = {"Authorization": f"Bearer {key['key']}", "Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with NO_PROXY.open(request, timeout=120) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)
