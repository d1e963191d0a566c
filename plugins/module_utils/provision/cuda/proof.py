"""Proving a toolkit: compile and link a kernel as the service account, and run it where a GPU can take it."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...base.commands import CommandTimeout, run
from ...base.errors import HearthError
from ...base.files import make_folder, write_atomic, write_record
from ...base.layout import SERVICE_USER, Layout
from ...base.system.accounts import as_user
from ...model.gpus import Card
from ..gpu.facts import gather, in_use
from . import api

WITHOUT_A_GPU = ("9.0", "12.0")
ROOM_BESIDE_A_SERVER = 4 * 2**30  # the run takes about an eighth of this, for a second
COMPILE_TIMEOUT = 900
RUN_TIMEOUT = 60

# It uses the headers and libraries that FlashInfer's and SGLang's kernels use.
KERNEL = r"""
#include <cstdio>
#include <cstdlib>
#include <cublasLt.h>
#include <cuda.h>
#include <cuda/std/cstdint>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <curand_kernel.h>
#include <nvrtc.h>

__global__ void add_squares(unsigned long long *sum, unsigned count) {
    cuda::std::uint64_t n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n < count) atomicAdd(sum, (unsigned long long)(n * n));
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s: %s\n", cudaGetErrorName(status), cudaGetErrorString(status));
    exit(1);
}

int main(int, char **arguments) {
    unsigned count = atoi(arguments[1]);
    unsigned long long *on_device, sum = 0;
    int driver = 0;
    if (cuDriverGetVersion(&driver) != CUDA_SUCCESS) check(cudaErrorInsufficientDriver);
    check(cudaMalloc(&on_device, sizeof sum));
    check(cudaMemset(on_device, 0, sizeof sum));
    add_squares<<<count / 256 + 1, 256>>>(on_device, count);
    check(cudaGetLastError());
    check(cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost));
    printf("%llu\n", sum);
}
"""


def ensure(
    layout: Layout, settings: Mapping[str, Any], check_mode: bool, user: str | None = SERVICE_USER
) -> dict[str, Any]:
    """Prove the toolkit, unless the stored proof already covers all that can be proven here today."""
    home, version = Path(api.home(layout, settings)), api.version(settings)
    facts = gather(probe=False, layout=layout)
    gpu, why_not_run = _card(facts)
    targets = architectures(settings.get("architectures") or (), facts)
    stored = api.valid_proof(layout, settings)
    if stored and set(targets) <= set(stored["architectures"]) and (stored["ran_on"] or not gpu):
        return _result(False, home, stored, why_not_run)
    proof = {"version": version, "architectures": targets, "ran_on": None}
    if check_mode:
        return _result(True, home, proof, "this is a dry run")
    fault = api.fault(home, version)
    if fault:
        raise HearthError(f"{fault} Install it with the cuda role.")
    api.proof_path(layout, home).unlink(missing_ok=True)  # a toolkit that fails now is not proven by its past
    # Under the cache, where the engine will compile and load its kernels, and which therefore cannot be noexec.
    with tempfile.TemporaryDirectory(prefix="cuda-proof-", dir=make_folder(layout.cache)) as folder:
        _compile(home, Path(folder), targets, user)
        if gpu:
            _run(home, Path(folder), gpu, user)
            proof["ran_on"] = gpu["name"]
    make_folder(api.proof_path(layout, home).parent)
    write_record(api.proof_path(layout, home), {**proof, "home": str(home), "fingerprint": api.fingerprint(home)})
    return _result(True, home, proof, why_not_run)


def architectures(asked: Sequence[str], facts: Mapping[str, Any]) -> list[str]:
    """The cards' own and those asked for, as nvcc names them."""
    for capability in asked:
        if not re.fullmatch(r"\d+\.\d", str(capability)):
            raise HearthError(f'cuda_architectures holds {capability!r}. Give compute capabilities, such as "12.0".')
    capabilities = [*map(str, asked), *(str(gpu["compute_capability"]) for gpu in _supported(facts))] or WITHOUT_A_GPU
    return [f"sm_{number}" for number in sorted({int(capability.replace(".", "")) for capability in capabilities})]


def _supported(facts: Mapping[str, Any]) -> list[Card]:
    """An old card that only drives a display is not CUDA 13's concern."""
    return [gpu for gpu in facts["gpus"] if float(gpu["compute_capability"] or 0) >= 7.5]


def _card(facts: Mapping[str, Any]) -> tuple[Card | None, str | None]:
    """A card on which the kernel can run with no harm to a server, or why there is none."""
    if facts["state"] != "working":
        return None, facts["problem"]
    whole = sorted((gpu for gpu in _supported(facts) if not gpu["mig"]), key=in_use)
    for gpu in whole:
        if not in_use(gpu) or gpu["memory_total"] - gpu["memory_used"] >= ROOM_BESIDE_A_SERVER:
            return gpu, None
    return None, "Every GPU is full, in MIG mode or too old for CUDA 13."


def _environment(home: Path, folder: Path) -> dict[str, str]:
    libraries = [f"{home}/lib64", os.environ.get("LD_LIBRARY_PATH")]
    return {
        "PATH": f"{home}/bin:/usr/local/bin:/usr/bin:/bin",
        "CUDA_HOME": str(home),
        "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
        "HOME": str(folder),
        "TMPDIR": str(folder),
    }


def _compile(home: Path, folder: Path, targets: Sequence[str], user: str | None) -> None:
    account = as_user(user)
    write_atomic(folder / "proof.cu", KERNEL)
    if account:
        shutil.chown(folder, account["user"], account["group"])
    code = [f"-gencode=arch=compute_{target[3:]},code={target}" for target in targets]
    link = [f"-L{home}/lib64", f"-L{home}/lib64/stubs", "-cudart=none", "-lcudart", "-lcuda", "-lnvrtc", "-lcublasLt"]
    argv = [f"{home}/bin/nvcc", "-std=c++17", *code, "proof.cu", "-o", "proof", *link]
    try:
        run(argv, COMPILE_TIMEOUT, env=_environment(home, folder), cwd=folder, **account)
    except HearthError as error:
        raise HearthError(
            f"The toolkit in {home} cannot compile for {', '.join(targets)} as {user}. That account must be able "
            f"to reach it and {folder.parent}, and g++ must be installed, at a version that nvcc accepts.\n{error}"
        ) from None


def _run(home: Path, folder: Path, gpu: Card, user: str | None) -> None:
    count = 50_000 + secrets.randbelow(50_000)
    env = {**_environment(home, folder), "CUDA_VISIBLE_DEVICES": gpu["uuid"]}
    where = f"A kernel from the toolkit in {home}, run on GPU {gpu['index']} as {user},"
    try:
        answer = run([folder / "proof", str(count)], RUN_TIMEOUT, env=env, cwd=folder, **as_user(user)).stdout.strip()
    except CommandTimeout:
        raise HearthError(f"{where} did not finish in {RUN_TIMEOUT} s: the GPU is hung. Reboot the host.") from None
    except HearthError as error:
        raise HearthError(
            f"{where} failed. The driver must be 580 or later, that account must be able to open /dev/nvidia*, "
            f"and {folder.parent} must not be mounted noexec.\n{error}"
        ) from None
    expected = sum(n * n for n in range(count))
    if answer != str(expected):
        raise HearthError(f"{where} gave {answer!r} in place of {expected}. Test the card before serving from it.")


def _result(changed: bool, home: Path, proof: Mapping[str, Any], why_not_run: str | None) -> dict[str, Any]:
    return {
        "changed": changed,
        "home": str(home),
        **{name: proof[name] for name in ("version", "architectures", "ran_on")},
        "not_run": None if proof["ran_on"] else why_not_run,
    }
