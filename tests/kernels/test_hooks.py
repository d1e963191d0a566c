"""What the shield's kernels.py takes hold of is there in the real libraries."""

import os
import re
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.shield import kernels

(PACKAGES,) = Path(os.environ["HEARTH_PYTHON_WITH_SGLANG"]).parents[1].glob("lib/*/site-packages")
DEEP_GEMM = f"{kernels.DEEP_GEMM.replace('.', '/')}.py"
FP8, FP8_UTILS = (f"{kernels.FP8.replace('.', '/')}{ending}" for ending in (".py", "_utils.py"))
COMPILING = "deep_gemm/include/deep_jit/backend/cuda/backend.hpp"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (DEEP_GEMM, 'os.environ["DG_JIT_CACHE_DIR"]='),
        (DEEP_GEMM, "_compile_deep_gemm_one_type_all(kernel_type=kernel_type,n=n,k=k,num_groups=num_groups,m_list="),
        (DEEP_GEMM, "executor=_BaseWarmupExecutor.create(kernel_type,max_m="),
        (DEEP_GEMM, "executor.execute(m=m)"),
        (DEEP_GEMM, f"DeepGemmKernelType.{kernels.DENSE}:_NormalWarmupExecutor,"),
        (FP8, "classFp8LinearMethod("),
        (FP8, f"def{kernels.LAYER_LOADED}(self,layer:Module)->None:use_deepgemm_runner="),
        (FP8, "self.weight_block_size=self.quant_config.weight_block_size"),
        (FP8_UTILS, "returnlist(block_size)==[128,128]andn%64==0andk%128==0"),
        ("deep_gemm/__init__.py", "importfind_cuda_home"),
        (COMPILING, 'source_path.string(),"--cubin","--output-file",cubin_path.string(),};'),
        (COMPILING, '("JIT_NVCC_COMPILER")'),
    ],
)
def test_the_library_has_it(path, text):
    assert text in re.sub(r"\s", "", (PACKAGES / path).read_text())
