"""What the balancing stage does on the GPU host. Unlike the other stages, it brings the collection's code along."""

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from on_host import HERE, read, releases, run

GATEWAY = "smg==1.13.0"


def compare_fronts(pool):
    """Each replica gets a router of its own for the measurement, and so stands for a host."""
    routes = []
    for name, release in releases().items():
        route = {key: release[key] for key in ("port", "served_name", "key")}
        routes.append({**route, "service": name, "release": release["id"]})
    folder = Path(tempfile.mkdtemp(dir=HERE))
    try:
        with zipfile.ZipFile(HERE / "balancing.zip") as archive:
            archive.extractall(folder)
        sys.path.insert(0, str(folder))
        from tests.rig import agents

        uv = max(Path(read("/etc/hearth/host.json")["layout"]["opt"]).glob("uv/*/uv"))
        run(uv, "venv", "--quiet", "--python", release["python"][0], folder / "gateway")
        run(uv, "pip", "install", "--quiet", "--no-cache", "--python", folder / "gateway", GATEWAY)
        return agents.compare(routes, pool, str(folder / "gateway/bin/smg"))
    finally:
        shutil.rmtree(folder)
