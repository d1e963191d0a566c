"""Compiling side by side, around stand-ins. tests/kernels holds their names and calls to the real libraries."""

import json

import pytest

WARM_UP = """
    import os, pathlib, subprocess, tempfile
    import deep_gemm

    CACHE = pathlib.Path(os.environ["DG_JIT_CACHE_DIR"])
    multiplied = []

    def kernel(name):
        if not (CACHE / name).exists():
            folder = pathlib.Path(tempfile.mkdtemp(dir=CACHE / "tmp"))
            (folder / "kernel.cu").write_text(name)
            nvcc = os.environ.get("DG_JIT_NVCC_COMPILER", deep_gemm.find_cuda_home() + "/bin/nvcc")
            words = f"{nvcc} {folder}/kernel.cu --cubin --output-file {folder}/kernel.cubin -O3 '-Da b'"
            done = subprocess.run(words, shell=True, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"command failed: {words} {done.stdout}")
            (folder / "kernel.cubin").rename(CACHE / name)

    class _BaseWarmupExecutor:
        @staticmethod
        def create(kernel_type, n, **shape):
            executor = _BaseWarmupExecutor()
            executor.n = n
            return executor

        def execute(self, m):
            kernel("scales")
            kernel(f"rows-{self.n // 64}" if self.n else "rare" if 496 < m <= 512 else f"rows-{(m - 1) // 256}")
            multiplied.append(self.n or m)
            assert m != int(os.environ.get("FAILS_AT", 0)), "out of memory"

    def _compile_deep_gemm_one_type_all(kernel_type, m_list, n=0, k=0):
        executor = _BaseWarmupExecutor.create(kernel_type, max_m=max(m_list), n=n)
        for m in m_list:
            executor.execute(m=m)
"""
# Three of the kernels compile only side by side.
NVCC = """\
    #!/bin/sh
    name=$(cat "$1"); echo "$name" >> "$CALLS"
    [ "$name" != "$BROKEN" ] || { echo "a syntax error"; exit 2; }
    case $name in rows-[123])
      timeout 20 sh -c 'until [ $(grep -c "rows-[123]" "$CALLS") = 3 ]; do sleep 0.01; done' || exit
    esac
    printf '%s|%s|%s' "$name" "$5" "$6" > "$4"
"""
START = """
    import json
    from sglang.srt.layers.deep_gemm_wrapper import compile_utils as warm_up
    warm_up._compile_deep_gemm_one_type_all(kernel_type=1, m_list=list(range(1, 1025)))
    warm_up.kernel("later")
    print(json.dumps(warm_up.multiplied))
"""
LAYERS = """
    class Fp8LinearMethod:
        def process_weights_after_loading_block_quant(self, layer):
            self.weight_block_size = layer.blocks
"""
START_OF_A_MODEL = """
    from types import SimpleNamespace as Thing
    from sglang.srt.layers.deep_gemm_wrapper import compile_utils as warm_up
    from sglang.srt.layers.quantization.fp8 import Fp8LinearMethod
    for n, block in [(64, 128), (128, 128), (192, 128), (64, 128), (300, 128), (256, 32)]:
        layer = Thing(weight=Thing(shape=(n, 128)), blocks=[block, block])
        Fp8LinearMethod().process_weights_after_loading_block_quant(layer)
    for kind, n in [("GEMM_NT_F8F8BF16", 64), ("GEMM_NT_F8F8BF16", 128), ("GROUPED", 128), ("GEMM_NT_F8F8BF16", 320)]:
        warm_up._compile_deep_gemm_one_type_all(kernel_type=Thing(name=kind), m_list=[1, 2], n=n, k=128)
        print(sorted(set(warm_up.multiplied)))
        warm_up.multiplied.clear()
"""
KERNELS = ["later", "rare", "rows-0", "rows-1", "rows-2", "rows-3", "scales"]


@pytest.fixture
def start(shielded, tmp_path):
    shielded.write("sglang/srt/layers/deep_gemm_wrapper/compile_utils.py", WARM_UP)
    shielded.write("deep_gemm/__init__.py", f"def find_cuda_home(): return {str(shielded.site)!r}")
    shielded.write("deep_gemm/include/deep_jit/backend.hpp", "")
    shielded.write("bin/nvcc", NVCC)
    (shielded.site / "bin/nvcc").chmod(0o755)
    env = {"DG_JIT_CACHE_DIR": str(tmp_path / "cache"), "CALLS": str(tmp_path / "calls"), "MAX_JOBS": "4"}
    return lambda program=START, **more: shielded.run(program, env={**env, **more})


def test_each_kernel_is_compiled_once_beside_the_others_from_its_own_source_and_flags(start, tmp_path):
    log, status = start()
    assert status == 0, log
    assert sorted((tmp_path / "calls").read_text().split()) == KERNELS
    assert [(tmp_path / "cache" / name).read_text() for name in KERNELS] == [f"{name}|-O3|-Da b" for name in KERNELS]


def test_the_first_of_a_models_shapes_has_all_of_them_compiled_side_by_side(start, shielded, tmp_path):
    shielded.write("sglang/srt/layers/quantization/fp8.py", LAYERS)
    assert start(START_OF_A_MODEL) == ("[64, 128, 192]\n[]\n[128]\n[320]\n", 0)
    assert sorted((tmp_path / "calls").read_text().split()) == ["rows-1", "rows-2", "rows-3", "rows-5", "scales"]


def test_a_second_start_compiles_nothing_and_multiplies_once_for_each_tile(start, tmp_path):
    start()
    (tmp_path / "calls").unlink()
    assert set(json.loads(start()[0])) == {*range(1, 257), *range(272, 1025, 16)}
    assert not (tmp_path / "calls").exists()


@pytest.mark.parametrize(
    ("env", "said"), [({"BROKEN": "rare"}, "a syntax error"), ({"FAILS_AT": "512"}, "out of memory")]
)
def test_a_real_failure_still_ends_the_start(start, env, said):
    log, status = start(**env)
    assert status == 1 and said in log


def test_another_deep_gemm_is_left_alone(shielded):
    shielded.write("sglang/srt/layers/deep_gemm_wrapper/compile_utils.py", WARM_UP)
    shielded.write("deep_gemm/__init__.py", "")
    program = """
        import os, sglang.srt.layers.deep_gemm_wrapper.compile_utils
        print(os.environ.get("DG_JIT_NVCC_COMPILER"))
    """
    assert shielded.run(program, env={"DG_JIT_CACHE_DIR": "/nowhere"}) == ("None\n", 0)


def test_a_module_that_was_laid_out_compiles_beside_the_start_and_under_its_lock(shielded):
    modules = "jit/.cache/flashinfer/0.7.2/90a/cached_ops"
    for name, sources in {"lacking": 10, "smaller": 3, "done": 9}.items():
        shielded.write(f"{modules}/{name}/build.ninja", "build a.o: cuda_compile /a.cu\n" * sources)
    for name in ("done/done.so", "smaller/asked"):
        shielded.write(f"{modules}/{name}", "")
    shielded.write(
        "bin/ninja", '#!/bin/sh\ntouch "$3/begun"; until [ -e "$3/asked" ]; do sleep .01; done; echo $4 > "$3/so"'
    )
    (shielded.site / "bin/ninja").chmod(0o755)
    program = f"""
        import fcntl, pathlib, time
        modules = pathlib.Path("{shielded.site / modules}")
        while not (modules / "lacking/begun").exists():
            time.sleep(0.01)
        (modules / "lacking/asked").touch()
        fcntl.flock(lock := open(modules / "tmp/lacking.lock"), fcntl.LOCK_EX)
        print((modules / "lacking/so").read_text().strip(), (modules / "tmp/done.lock").exists())
    """
    env = {"FLASHINFER_WORKSPACE_BASE": str(shielded.site / "jit"), "PATH": f"{shielded.site}/bin:/usr/bin:/bin"}
    assert shielded.run(program, env={**env, "MAX_JOBS": "13"}) == ("-j10 False\n", 0)
