"""What is said while an engine starts, and after a step has failed."""

from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions import failure
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions.lifecycle import Crashed
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.loading import Stuck
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports import progress

RELEASE = SimpleNamespace(id="chat-1", unit="sglang-chat-1.service")
STRAY = [
    "[10:00:01] server_args=ServerArgs(enable_torch_compile=False, log_level='ERROR')",
    "[10:00:02] Ignore import error when loading sglang.srt.models.some_model: No module named 'x'",
    "FutureWarning: this is deprecated",
    "[10:00:03] Disabling SGLANG_OPT_FP8_WO_A_GEMM: requires DeepGEMM JIT and a newer card",
]
SERVING = [
    "[10:01:00] Decode batch, #running-req: 1",
    'INFO: 127.0.0.1:1 - "POST /v1/chat/completions HTTP/1.1" 200 OK',
]
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
START = [
    ("[TP0] Init torch distributed begin.", "connecting its workers"),
    ("[TP0] Init parallel begin.", "connecting its workers"),
    ("[TP0] Load weight begin. avail mem=78.00 GB", "loading weights"),
    ("Multi-thread loading shards:  45% Completed | 5/11 [00:09<00:11]", "loading weights (45%)"),
    ("[TP0] Load weight end. elapsed=20.00 s", "allocating the cache"),
    ("[TP0] Entering DeepGEMM JIT Pre-Compile session. It may take a long time", "compiling kernels"),
    ("[TP0] Running FlashInfer autotune with cache: /jit/autotune", "compiling kernels"),
    ("[TP0] Capture cuda graph begin. This can take up to several minutes.", "capturing graphs"),
    ("Compiling num tokens (num_tokens=512):  10%", "compiling kernels"),
    ("Capturing prefill shape (num_tokens=512 avail_mem=9.00 GB):  10%", "capturing graphs"),
    ("[TP0] Capture target decode CUDA graph end. elapsed=9.00 s", "warming up"),
]


def test_the_phase_follows_a_start_past_stray_warnings():
    log = list(STRAY)
    assert progress.phase_in(log) == "setting up"
    for line, phase in START:
        log += [line, *STRAY]
        assert progress.phase_in(log, [b"python3"]) == phase
    assert progress.phase_in(log, [b"python3", b"cicc"]) == "compiling kernels"


def test_the_time_expected_is_never_one_that_has_passed():
    assert "about 95 s" in progress.outlook(20, 95) and "longer than the last start" in progress.outlook(100, 95)
    assert "no earlier start" in progress.outlook(20, None)


def told(error, log, advise=True):
    machine = SimpleNamespace(servers=SimpleNamespace(log=lambda *_arguments: log))
    return failure.explain(machine, RELEASE, error, 0, advise)


def failed_gate(gate, msg, *cases):
    return failure.failed_gate(RELEASE, {"gate": gate, "stage": "direct", "msg": msg, "cases": cases})


def test_only_a_measured_speed_gets_the_advice_for_a_slow_release():
    quoting = failed_gate("health", "Got: a snail is slower than a hare", {"slower": False})
    assert "waive the case" in quoting.advice
    assert "what made it slower" in failed_gate("speed", "decode fell", {"slower": True}).advice


def test_a_failed_gate_quotes_the_log_only_for_an_error_in_it():
    error = failed_gate("health", "health failed: 1 of 6 cases passed.")
    assert str(error) == "chat-1 failed its direct health gate: 1 of 6 cases passed."
    (advice,) = told(error, [*STRAY, *SERVING * 60])
    assert advice.startswith("What to do: ")
    assert told(error, [*SERVING, "KeyError: 'tools'", *SERVING])[:2] == ["From its log:", "  KeyError: 'tools'"]


def test_a_crash_is_told_by_its_own_error_once_for_all_ranks():
    ranks = [f"[10:02:00 TP{rank}] Scheduler hit an exception: {OOM}" for rank in range(8)]
    lines = told(Crashed(), [*STRAY, *SERVING, *ranks, "EOFError", *STRAY])
    assert [line for line in lines if line.startswith("  ")] == [f"  {ranks[-1]}"]
    assert "journalctl -a -u sglang-chat-1.service" in lines[-2] and "mem-fraction-static" in lines[-1]
    assert not any("What to do" in line for line in told(Crashed(), ranks, advise=False))


@pytest.mark.parametrize("error", [Crashed(), Stuck()])
def test_an_end_without_an_error_shows_the_last_lines_that_are_not_routine(error):
    lines = told(error, [*(f"line {n}" for n in range(50)), START[0][0], *SERVING * 30])
    quoted = [line.strip() for line in lines if line.startswith("  ")]
    assert len(quoted) == failure.MOST_LINES and quoted[-1] == START[0][0]
    assert ("It was connecting its workers." in lines) is isinstance(error, Stuck)


def test_an_error_that_is_not_the_engines_gets_nothing_added():
    assert told(HearthError("Port 30000 is taken."), [*STRAY, *SERVING]) == []
