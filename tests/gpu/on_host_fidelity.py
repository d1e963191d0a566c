"""Damaged copies of the live model, for the fidelity stages. on_host.py calls these."""

import shutil

from on_host import HERE, access, live, read, releases, run


def engines():
    return {name: dict(zip(("url", "model", "key"), access(release))) for name, release in releases().items()}


def model_config():
    return read(f"{live()['checkpoints']['model']['path']}/config.json")


def damaged_copy(how):
    release, target = live(), HERE / f"damaged-{how}"
    shutil.rmtree(target, ignore_errors=True)
    run(*release["python"], str(HERE / "damage.py"), how, release["checkpoints"]["model"]["path"], str(target))
    return str(target)
