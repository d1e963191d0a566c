"""Has an engine compile DeepGEMM's kernels side by side, where SGLang would compile one after another.

The library still asks for its own kernels, with its own sources and flags, so none can be stale. Where SGLang's
code has moved, nothing is changed, and the start is only slower.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .precompile import engine_jobs

DEEP_GEMM = "sglang.srt.layers.deep_gemm_wrapper.compile_utils"
FP8, LAYER_LOADED = "sglang.srt.layers.quantization.fp8", "process_weights_after_loading_block_quant"
DENSE = "GEMM_NT_F8F8BF16"
_is_warm: dict[tuple[int, int], bool] = {}  # by the shape of each loaded weight that is multiplied in that way

# SGLang multiplies once for every number of rows. DeepGEMM's choice of kernel changes only from tile to tile.
TILE, FEW_ROWS = 16, 256
COMPILER, REAL_COMPILER, ORDERS = "DG_JIT_NVCC_COMPILER", "HEARTH_NVCC", "HEARTH_NVCC_ORDERS"
# DeepGEMM calls `nvcc SOURCE --cubin --output-file CUBIN FLAGS...`. While orders are taken, a new one is noted and
# refused. Once it has been compiled, the same source and flags get its result.
_STAND_BETWEEN = f"""\
#!/bin/sh
if [ -n "${ORDERS}" ] && [ "$2 $3" = "--cubin --output-file" ]; then
  order=${ORDERS}/$( (cat "$1"; shift 4; printf '%s\\0' "$@") | sha256sum | head -c 64)
  if [ -e "$order/done" ]; then cat "$order/done"; exec cp "$order/kernel.cubin" "$4"; fi
  if [ -e "${ORDERS}/open" ]; then
    [ -d "$order" ] || {{ mkdir "$order"; cp "$1" "$order/kernel.cu"; shift 4; printf '%s\\0' "$@" > "$order/flags"; }}
    exit 1
  fi
fi
exec "${REAL_COMPILER}" "$@"
"""


def hasten_deep_gemm(module: Any) -> None:
    """Only for the DeepGEMM that is built on DeepJIT, whose call of the compiler is known."""
    if not {"deep_gemm", "_BaseWarmupExecutor", "_compile_deep_gemm_one_type_all"} <= vars(module).keys():
        return
    if not Path(module.deep_gemm.__file__).with_name("include").joinpath("deep_jit").is_dir():
        return
    scratch = Path(os.environ["DG_JIT_CACHE_DIR"], "tmp")
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=scratch, delete=False) as script:
        script.write(_STAND_BETWEEN)
    os.chmod(script.name, 0o755)
    os.replace(script.name, scratch / "nvcc")
    real = os.environ.get(COMPILER) or f"{module.deep_gemm.find_cuda_home()}/bin/nvcc"
    os.environ.setdefault(REAL_COMPILER, real)  # a worker inherits both
    os.environ[COMPILER] = str(scratch / "nvcc")
    module._BaseWarmupExecutor.create = partial(_patient_executor, module._BaseWarmupExecutor.create)
    module._compile_deep_gemm_one_type_all = partial(_warm_up, module._compile_deep_gemm_one_type_all, scratch)


def note_shapes(module: Any) -> None:
    """SGLang would warm up each shape only when it first meets it."""
    method: Any = getattr(module, "Fp8LinearMethod", None)
    if not (finish := getattr(method, LAYER_LOADED, None)):
        return

    def noting(self: Any, layer: Any, *more: Any, **keys: Any) -> Any:
        result = finish(self, layer, *more, **keys)
        with suppress(AttributeError, ValueError):
            n, k = layer.weight.shape
            if self.weight_block_size == [128, 128] and n % 64 == 0 and k % 128 == 0:  # SGLang gives Triton the rest
                _is_warm.setdefault((n, k), False)
        return result

    setattr(method, LAYER_LOADED, noting)


def _with_the_others(shape: dict[str, Any]) -> list[dict[str, Any]]:
    """The first of the loaded shapes brings all along, which leaves nothing to the later ones."""
    if (shape.get("n"), shape.get("k")) not in _is_warm or shape["kernel_type"].name != DENSE:
        return [shape]
    cold = [size for size, is_warm in _is_warm.items() if not is_warm]
    _is_warm.update(dict.fromkeys(cold, True))
    return [{**shape, "n": n, "k": k} for n, k in cold]


def _patient_executor(create: Callable[..., Any], *kind: Any, **shape: Any) -> Any:
    executor = create(*kind, **shape)

    def execute(m: int) -> None:
        try:
            executor.execute(m=m)
        except RuntimeError as error:
            if os.environ[COMPILER] not in str(error) or not Path(os.environ[ORDERS], "open").exists():
                raise

    return SimpleNamespace(execute=execute)


def _warm_up(multiply: Callable[..., None], scratch: Path, m_list: list[int], **shape: Any) -> None:
    """Each pass finds which kernels are missing, and the next gets them ready-made.

    A refusal is slow, and hides any kernel that comes after it. So the passes begin with few rows.
    """
    rows = [m for m in m_list if m <= FEW_ROWS or m % TILE == 0]
    shapes = _with_the_others(shape)
    with tempfile.TemporaryDirectory(dir=scratch) as folder, ThreadPoolExecutor(engine_jobs()) as pool:
        os.environ[ORDERS], known = folder, {Path(folder, "open")}
        Path(folder, "open").touch()
        for some in (rows[:1], rows[::8], rows):
            for each in shapes:
                multiply(m_list=some, **each)
            orders = set(Path(folder).iterdir()) - known
            list(pool.map(_compile, orders))
            known |= orders
        Path(folder, "open").unlink()
        if len(known) > 1:
            for each in shapes:
                multiply(m_list=rows, **each)
    del os.environ[ORDERS]


def _compile(order: Path) -> None:
    """What fails here is compiled again by DeepGEMM, which then says why."""
    flags = (order / "flags").read_text().split("\0")[:-1]
    words = [os.environ[REAL_COMPILER], "kernel.cu", "--cubin", "--output-file", "kernel.cubin", *flags]
    done = subprocess.run(words, cwd=order, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode == 0:
        (order / "done").write_bytes(done.stdout)
