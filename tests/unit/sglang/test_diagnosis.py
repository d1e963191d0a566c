"""Which deaths of a rehearsal stop a run."""

import re

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.diagnosis import Cause, advice, diagnose

SURVIVED = [
    "[2026-12-26 10:00:01] Ignore import error when loading sglang.srt.models.x: ImportError: undefined symbol: y",
    "[2026-12-26 10:00:02] Autotuning skipped a tactic: CUDA out of memory",
]
AFTERMATH = [
    "[2026-12-26 10:00:09] Received sigquit from a child process. It usually means the child failed.",
    "Traceback (most recent call last):",
    '  File "site-packages/sglang/srt/entrypoints/engine.py", line 1, in _wait',
    "EOFError",
    "RuntimeError: Rank 0 scheduler died during initialization (exit code: -9).",
    "The engine ended unasked: killed, KILL.",
]


def log(error, file="sglang/srt/model_executor/model_runner.py", function="initialize"):
    head = "[2026-12-26 10:00:08 TP0] Scheduler hit an exception: Traceback (most recent call last):"
    frame = f'  File "site-packages/{file}", line 9, in {function}'
    return [*SURVIVED, head, frame, "    raise error", *error.split("\n"), *AFTERMATH]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", Cause.MEMORY),
        ("[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", Cause.MEMORY),
        ("Exception: Capture cuda graph failed: CUDA error: out of memory", Cause.MEMORY),
        ("ValueError: Loaded weights leave no GPU memory for the KV cache under 0.76", Cause.MEMORY),
        ("ValueError: Not enough host memory available. Requesting 400.00 GB", Cause.MEMORY),
        ("torch.AcceleratorError: CUDA error: no kernel image is available for execution on the device", Cause.KERNEL),
        ("RuntimeError: Ninja build failed. Ninja output:\nnvcc fatal : Unsupported gpu architecture", Cause.KERNEL),
        ("ImportError: \n[sgl_kernel] CRITICAL: Could not load any common_ops library!", Cause.KERNEL),
        ("ImportError: libnvrtc.so.12: cannot open shared object file: No such file or directory", Cause.KERNEL),
        ("triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072", Cause.KERNEL),
        ("AssertionError: FlashAttention v3 Backend requires SM>=80 and SM<=90.", Cause.KERNEL),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'ninja'", Cause.KERNEL),
        ("sglang serve: error: unrecognized arguments: --no-such-flag", Cause.FLAG),
        ("KeyError: 'weight_scale_2'", None),
        ("ModuleNotFoundError: No module named 'custom_tokenizer'", None),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", None),
        ("Exception: Capture cuda graph failed: NaN\n1. set --mem-fraction-static lower if out of memory", None),
        ("ValueError: Input scales must be positive", None),
    ],
)
def test_only_three_causes_stop_a_run(error, cause):
    found = diagnose(log(error))
    assert found.cause is cause
    assert error.removeprefix("[rank3]: ").split("\n")[0].strip() in found.quote


def test_a_refusal_by_the_code_that_checks_flags_is_a_wrong_flag():
    refusal = "ValueError: Speculative decoding is not compatible with radix cache"
    assert diagnose(log(refusal, "sglang/srt/server_args.py")).cause is Cause.FLAG
    assert diagnose(log(refusal, "sglang/srt/arg_groups/speculative_hook.py")).cause is Cause.FLAG
    too_long = "ValueError: User-specified context_length (393216) is greater than the derived context_length (8192)."
    assert diagnose(log(too_long, "sglang/srt/configs/model_config.py")).cause is Cause.FLAG
    assert diagnose(log("KeyError: 'x'", "sglang/srt/server_args.py")).cause is None


def test_what_the_dummy_weights_themselves_cause_only_warns():
    assert diagnose(log("ValueError: Not supported for load format dummy", "sglang/srt/server_args.py")).cause is None
    assert (
        diagnose(log("torch.OutOfMemoryError: CUDA out of memory", function="initialize_dummy_weights")).cause is None
    )


def test_a_kill_counts_only_when_the_kernel_did_it_for_memory():
    assert diagnose([*SURVIVED, "x.service: Failed with result 'oom-kill'."]).cause is Cause.MEMORY
    assert diagnose([*SURVIVED, *AFTERMATH, "x.service: Failed with result 'exit-code'."]).cause is None
    assert diagnose([]) == (None, "Its log shows no error.")


LOADING, LOADED = "[TP0] Load weight begin. avail mem=78.00 GB", "[TP0] Load weight end. elapsed=20.00 s"
HOST_POOL = "[TP0] Allocating kv hierarchical KV host pool: 9000 tokens, 60.00 GB host memory."
KILLED = "x.service: Failed with result 'oom-kill'."
CARD_FULL = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
RAISE, LOWER = "Raise mem-fraction-static", "Lower mem-fraction-static"
SMALLER_CACHE, LARGER_CACHE = "Lower sglang_cache_host_memory_gb", "Raise sglang_cache_host_memory_gb"


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (log("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."), RAISE),
        (log("ValueError: Loaded weights leave no GPU memory for the KV cache under 0.86. Raise it."), RAISE),
        (log("RuntimeError: Not enough GPU memory for hybrid (mamba/linear-attention) state cache."), RAISE),
        ([LOADING, LOADED, *log(CARD_FULL)], LOWER),
        ([LOADING, *log(CARD_FULL)], "The weights do not fit"),
        (log("ValueError: Not enough host memory available. Requesting 60.00 GB"), SMALLER_CACHE),
        (log("AssertionError: The host memory should be larger than the device memory"), LARGER_CACHE),
        ([LOADED, HOST_POOL, KILLED], SMALLER_CACHE),
        ([LOADED, KILLED], "MAX_JOBS"),
        (log("MemoryError"), "The host's memory is short"),
    ],
)
def test_the_advice_names_the_memory_that_is_short_and_moves_one_setting_the_right_way(lines, wanted):
    assert diagnose(lines).cause is Cause.MEMORY and wanted in advice(lines)
    assert set(re.findall("|".join([RAISE, LOWER, SMALLER_CACHE, LARGER_CACHE]), advice(lines))) <= {wanted}
