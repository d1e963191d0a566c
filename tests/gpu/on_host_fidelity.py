"""Other engines and damaged weights beside the live ones, for the fidelity stages. on_host.py calls these."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from on_host import HERE, NO_PROXY, access, live, read, run, show

COPY, FIRST_PORT, UNITS = "hearth-gpu-suite-copy", 30500, Path("/run/systemd/system")


def engine(**changed):
    return dict(zip(("url", "model", "key"), access({**live(), **changed})))


def _is_ready(url):
    with suppress(OSError):
        return NO_PROXY.open(f"{url}/health", timeout=60)


def start_copies(flags):
    """The live unit again for each line of further flags, all at once. Services on one card would take turns."""
    text = Path(show(live()["unit"], "FragmentPath")["FragmentPath"]).read_text()
    ports = range(FIRST_PORT, FIRST_PORT + len(flags))
    units = [f"{COPY}-{port}.service" for port in ports]
    for unit, port, own in zip(units, ports, flags):
        (UNITS / unit).write_text(re.sub(r"(?m)^ExecStart=.*", rf"\g<0> --port {port} {own}", text))
    run("systemctl", "daemon-reload")
    run("systemctl", "start", *units)
    engines, since = [engine(port=port) for port in ports], time.time()
    for unit, each in zip(units, engines):
        while not _is_ready(each["url"]):
            assert time.time() < since + 900, f"An engine did not start: journalctl -u {unit}"
            time.sleep(1)
    return engines


def end_copies():
    run("systemctl", "stop", f"{COPY}-*")
    for unit in UNITS.glob(f"{COPY}-*"):
        unit.unlink()


def model_config():
    return read(f"{live()['checkpoints']['model']['path']}/config.json")


def damaged_copy(how):
    release, target = live(), HERE / f"damaged-{how}"
    shutil.rmtree(target, ignore_errors=True)
    run(*release["python"], str(HERE / "damage.py"), how, release["checkpoints"]["model"]["path"], str(target))
    return str(target)
