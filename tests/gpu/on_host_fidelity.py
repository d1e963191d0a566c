"""Damaged copies of the live model, for the fidelity stages. on_host.py calls these."""

import shutil

from on_host import HERE, access, live, read, run


def engine():
    release = live()
    config = read(f"{release['checkpoints']['model']['path']}/config.json")
    return {**dict(zip(("url", "model", "key"), access(release))), "config": config}


def damaged_copy(how):
    release, target = live(), HERE / "damaged"
    shutil.rmtree(target, ignore_errors=True)
    run(*release["python"], str(HERE / "damage.py"), how, release["checkpoints"]["model"]["path"], str(target))
    return str(target)
