"""Ask each library for a kernel, for an H100 and with no card. Prints what each compiled, and where its kernel is."""

import json
import os
from pathlib import Path

import triton
import triton.language as tl
from flashinfer.jit.activation import gen_act_and_mul_module
from sglang.kernels.jit.utils import override_jit_cuda_arch
from sglang.kernels.jit.utils.compile import loader
from sglang.kernels.ops.elementwise import add_constant
from triton.backends.compiler import GPUTarget

CALLS = Path(os.environ["NVCC_CALLS"])


@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 16), 1.0)


def by_triton():
    hits = []
    triton.knobs.compilation.listener = lambda cache_hit, **_others: hits.append(cache_hit)
    source = triton.compiler.ASTSource(fill, {"out": "*fp32"})
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    return hits != [True], kernel.metadata_group["fill.cubin"]


def by_flashinfer():
    module = gen_act_and_mul_module("silu")  # whose source is generated
    module.build()
    return module.jit_library_path


def by_sglang():
    loader._load = Path  # loading needs the driver
    with override_jit_cuda_arch(9, 0):
        add_constant._jit_add_constant_module.__wrapped__(1)  # a fresh one is loaded from where it was staged
        return add_constant._jit_add_constant_module.__wrapped__(1)


def with_nvcc(function):
    CALLS.write_text("")
    path = function()
    return " -c " in CALLS.read_text(), str(path)


print(json.dumps({"triton": by_triton(), "flashinfer": with_nvcc(by_flashinfer), "sglang": with_nvcc(by_sglang)}))
