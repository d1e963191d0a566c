"""Which deaths of a rehearsal stop a run."""

import re

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.diagnosis import (
    Cause,
    advice,
    diagnose,
    telling_lines,
)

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
        ("FileNotFoundError: [Errno 2] No such file or directory: 'ninja'", Cause.COMPILER),
        ("sglang serve: error: unrecognized arguments: --no-such-flag", Cause.FLAG),
        ("KeyError: 'weight_scale_2'", None),
        ("ModuleNotFoundError: No module named 'custom_tokenizer'", Cause.MODEL),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", None),
        ("Exception: Capture cuda graph failed: NaN\n1. set --mem-fraction-static lower if out of memory", None),
        ("ValueError: Input scales must be positive", None),
    ],
)
def test_only_what_dummy_weights_cannot_have_caused_stops_a_run(error, cause):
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


NINJA = "RuntimeError: Ninja build failed. Ninja output:\n[1/9] nvcc -c a.cu\n"


@pytest.mark.parametrize(
    ("error", "cause", "quoted", "cure"),
    [
        (NINJA + "FAILED: [code=137] a.o\nKilled", Cause.MEMORY, "code=137", "MAX_JOBS"),
        (NINJA + "a.h:4:1: fatal error: cublasLt.h: No such file", Cause.COMPILER, "cublasLt.h", "toolkit"),
        (NINJA + "/usr/bin/ld: cannot find -lcuda", Cause.COMPILER, "-lcuda", "toolkit"),
        (NINJA + "a.cu: No space left on device", Cause.HOST, "No space", "A disk is full"),
        ("RuntimeError: Assertion error (gemm.hpp:9): Unsupported architecture", Cause.KERNEL, "gemm.hpp", "backend"),
        ("AssertionError: This model supports only the triton backend", Cause.FLAG, "triton", "backend"),
        ("ValueError: size 96 is not divisible by block_n = 128", Cause.FLAG, "block_n", "tp-size"),
        ("RuntimeError: cudaHostRegister failed (rc=2, out of memory)", Cause.MEMORY, "rc=2", SMALLER_CACHE),
        ("ValueError: Custom model.\nPass `trust_remote_code=True`.", Cause.FLAG, "Pass", "trust-remote-code"),
        ("ValueError: Model architectures ['New'] are not supported for now.", Cause.MODEL, "New", "engine version"),
        ("DistBackendError: NCCL\nLast error:\n/dev/shm/nccl-1: No space left on device", Cause.HOST, "nccl-1", "shm"),
        ("RuntimeError: Cannot find any model weights with `/m`", None, "weights", "load-format"),
    ],
)
def test_a_failure_is_told_with_its_cause_and_its_cure(error, cause, quoted, cure):
    lines = log(error)
    assert diagnose(lines).cause is cause and quoted in diagnose(lines).quote and cure in advice(lines)
    told = "\n".join(telling_lines(lines, or_last=True))
    assert quoted in told


def test_any_error_from_before_the_weights_stops_a_run_unless_a_file_was_missing():
    assert diagnose(log("KeyError: 'rope_theta'", function="_initialize_model")).cause is Cause.MODEL
    assert diagnose(log("TypeError: no vocabulary", "transformers/tokenization_utils.py")).cause is Cause.MODEL
    assert diagnose(log("FileNotFoundError: mtp.safetensors", function="_initialize_model")).cause is None


HARMLESS = ["Traceback (most recent call last):", "OSError: libavcodec.so.58: cannot open shared object file"]
MARKED = ["[start of libtorchcodec loading traceback]", *HARMLESS, "[end of libtorchcodec loading traceback]."]


@pytest.mark.parametrize("noise", [MARKED, [*HARMLESS, "[10:00:03 TP0] Load weight begin."]])
def test_a_traceback_that_the_engine_survived_is_neither_quoted_nor_blamed(noise):
    lines = [*noise, *AFTERMATH]
    told = "\n".join(telling_lines(lines, or_last=True))
    assert "exit code: -9" in told and "libavcodec" not in told
    assert diagnose(lines).cause is None and "Something killed it" in advice(lines)


def test_the_death_of_one_rank_counts_although_the_others_went_on():
    assert diagnose([*log(CARD_FULL), "[10:00:10 TP1] Load weight end."]).cause is Cause.MEMORY


def test_an_error_is_not_survived_by_being_started_anew():
    assert diagnose([CARD_FULL, "x.service: Main process exited", LOADED]).cause is Cause.MEMORY
