"""A time-limited all-reduce. Cards that hang on peer-to-peer would otherwise hang the engine's start for ever."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...base.commands import CommandTimeout, run
from ...base.errors import HearthError
from ...base.system.accounts import as_user
from ...sglang import knobs
from . import wait

TIMED_OUT = 124
GRACE = 15  # seconds for an interpreter or a container to start and to end

# Arguments: backend, seconds, UUIDs. It keeps its own deadline, since killing a container's client leaves it running.
SCRIPT = """
import os, shutil, signal, sys, tempfile, time, traceback

backend, seconds, cards = sys.argv[1], float(sys.argv[2]), sys.argv[3:]
os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(cards)
os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")

def work(rank):
    import torch
    import torch.distributed as group

    os.write(1, b"imported\\n")
    device = "cpu"
    if backend == "nccl":
        device = "cuda:%d" % rank
        torch.cuda.set_device(rank)
    group.init_process_group(backend, init_method="file://%s/store" % folder, rank=rank, world_size=len(cards))
    expected = len(cards) * (len(cards) + 1) // 2
    for size in (1, 2**14, 2**24):  # NCCL picks its protocol by size
        values = torch.full((size,), rank + 1.0, device=device)
        group.all_reduce(values)
        if values.min().item() != expected or values.max().item() != expected:
            raise ValueError("rank %d got a wrong sum over %d values" % (rank, size))
    group.destroy_process_group()
    os.write(1, b"summed\\n")

folder, deadline, ranks, status = tempfile.mkdtemp(), time.monotonic() + seconds, set(), 0
for rank in range(len(cards)):
    pid = os.fork()
    if not pid:
        signal.alarm(int(seconds) + 5)
        try:
            work(rank)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        os._exit(0)
    ranks.add(pid)
while ranks and not status:
    pid, ended = os.waitpid(-1, os.WNOHANG)
    if pid:
        ranks.discard(pid)
        status = 1 if ended else 0
    elif time.monotonic() > deadline:
        status = 124
    else:
        time.sleep(0.02)
for pid in ranks:
    os.kill(pid, signal.SIGKILL)
shutil.rmtree(folder, ignore_errors=True)
sys.exit(status)
"""


def check(
    python: Sequence[str],
    uuids: Sequence[str],
    env: Mapping[str, str],
    timeout: float,
    user: str | None,
    backend: str = "nccl",
) -> None:
    """Sum known values over free cards, one process on each, with the service's environment and account.

    `python` is the command that starts the build's interpreter.
    """
    if not uuids:
        raise HearthError("An all-reduce needs at least one GPU.")
    argv = [*python, "-c", SCRIPT, backend, str(timeout), *uuids]
    cards = f"The all-reduce over {', '.join(uuids)}"
    try:
        result = run(argv, timeout + GRACE, check=False, env=env, cwd="/", **as_user(user))
    except CommandTimeout:
        raise HearthError(_hung(cards, uuids, env, timeout)) from None
    lines = result.stdout.splitlines()
    if result.returncode == TIMED_OUT and lines.count("imported") < len(uuids):
        raise HearthError(f"{cards} never began: torch took over {timeout:g} s to load. Allow it more time.")
    if result.returncode == TIMED_OUT:
        raise HearthError(_hung(cards, uuids, env, timeout))
    if result.returncode or lines.count("summed") != len(uuids):
        tail = "\n".join(result.stderr.strip().splitlines()[-12:]) or f"status {result.returncode}, and no output"
        advice = _advice(env) if "imported" in lines else "The build's interpreter cannot load torch. Build it again."
        raise HearthError(f"{cards} failed. {advice}\n{tail}")


def _hung(cards: str, uuids: Sequence[str], env: Mapping[str, str], timeout: float) -> str:
    message = f"{cards} hung for {timeout:g} s, as the engine's start would. {_advice(env)}"
    try:
        wait.until_free(uuids, min(timeout, 10))
    except HearthError as error:
        return f"{message} The cards did not recover. {error}"
    return message


def _advice(env: Mapping[str, str]) -> str:
    if str(env.get("NCCL_P2P_DISABLE")) == "1":
        return "NCCL_P2P_DISABLE=1 is set already. Add NCCL_DEBUG=INFO to the service's `env`, and check /dev/shm."
    return (
        "PCIe cards are known to fail on peer-to-peer transfers. To avoid those, set NCCL_P2P_DISABLE=1 in the "
        f"service's `env` and {knobs.ONLY_NCCL} in its `args`; or turn off the IOMMU and PCIe ACS."
    )
