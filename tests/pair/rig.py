"""Two hosts with no route out, and the shared folder that a connected host has filled for them."""

from tests.rig.machine import KEY
from tests.rig.site import Site
from tools import checkout, testhost

NAME = f"pair-{checkout.TAG}"
SYSTEM_PACKAGES = ("g++", "libnuma1", "python3-dev")  # what such hosts take from their distribution's mirror
ONE_HOST = {"name": "big", "recipe": "smollm2-cpu", "engine": {"patches": ["pipeline-tied-embeddings"]}}


def service(served, **keys):
    env = {
        "SGLANG_CPU_OMP_THREADS_BIND": "0|1",  # SGLang wants a NUMA node for each rank, even on other hosts
        "SGLANG_NCCL_SO_PATH": "/nonexistent",  # or it opens NCCL without a GPU
    }
    split = {"nodes": ["h1", "h2"], "args": {"pp-size": 2, **keys.pop("args", {})}, "env": env}
    return {**ONE_HOST, **split, "served_name": served, "allow_downtime": True, **keys}


def fill(folder):
    (folder / "shared/checkpoints").mkdir(parents=True, exist_ok=True)
    binds = [f"{folder}/shared:/mnt/shared:rw", f"{folder}/shared/checkpoints:/var/lib/hearth/checkpoints:rw"]
    with testhost.up(f"{NAME}-seed", network="online", packages=SYSTEM_PACKAGES, binds=binds) as seed:
        site = Site(folder, {"seed": seed})
        site.variables = {"sglang_build_export_to": "/mnt/shared/wheels"}
        site.want(ONE_HOST).run("site", "--tags", "build,checkpoint")


def up(folder, name):
    return testhost.up(f"{NAME}-{name}", group=NAME, packages=SYSTEM_PACKAGES, binds=[f"{folder}/shared:/mnt/shared"])


def site_of(folder, hosts):
    site = Site(folder, hosts)
    site.variables = {
        "sglang_build_find_links": ["/mnt/shared/wheels"],
        "checkpoint_mirrors": ["/mnt/shared/checkpoints"],
        "router_listen": "0.0.0.0",
        "router_api_keys": [KEY],
    }
    return site
