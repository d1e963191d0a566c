"""Run the fidelity gate on SmolLM2 under real SGLang, on the CPU, and record the replies.

    make fidelity PYTHON_WITH_SGLANG=/path/to/venv/bin/python

That environment needs SGLang 0.5.23 with the patch cpu-rotary-embedding, and is left as it is.
"""

import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints

from tests.doubles.rounding import write_rounded
from tests.fidelity.replay import FIXTURE, MODEL, SETS, judge, key_of
from tests.rig.cpu_engine import STORE, forward, running

CHECKPOINT = {"repo": "HuggingFaceTB/SmolLM2-360M-Instruct", "revision": "a10cc1512eabd3dde888204e902eca88bddb4951"}
FLAGS = f"--device cpu --attention-backend torch_native --sleep-on-idle --served-model-name {MODEL}"
TOLD = ("version", "max_total_num_tokens")  # the rest of /server_info is this machine's paths


def recorded(port, runs, seed, earlier=()):
    replies = {}

    def answer(path, body):
        reply = forward(port, path, body)
        if path == "/server_info":
            reply["body"] = json.dumps({name: json.loads(reply["body"])[name] for name in TOLD})
        replies[key_of(path, body)] = reply
        return reply

    result, reference = judge(answer, seed, earlier)
    print(f"{result['seconds']:.0f} s: {result['msg']}", [case["metrics"] for case in result["cases"]], flush=True)
    runs.append({"seed": seed, "replies": replies})
    return reference


def record(python):
    model = Path(checkpoints.ensure(CHECKPOINT, STORE, {})["path"])
    flags = ["--model-path", str(model), *FLAGS.split()]
    runs = {"reference": [], "float32": [], "coarser weights": []}
    with running(python, flags) as port:
        references = [recorded(port, runs["reference"], seed) for seed in range(SETS)]
    with running(python, [*flags, "--dtype", "float32"]) as port, tempfile.TemporaryDirectory() as folder:
        for seed, reference in enumerate(references):
            recorded(port, runs["float32"], SETS + seed, [reference])
        write_rounded(model / "model.safetensors", Path(folder, "model.safetensors"), "down_proj.weight", bits=1)
        reply = forward(port, "/update_weights_from_disk", json.dumps({"model_path": folder}))
        assert reply["status"] == 200, reply
        for seed, reference in enumerate(references):
            recorded(port, runs["coarser weights"], SETS + seed, [reference])
    return {"recorded": time.strftime("%Y-%m-%d"), **CHECKPOINT, "flags": FLAGS, "runs": runs}


if __name__ == "__main__":
    FIXTURE.write_bytes(gzip.compress(json.dumps(record(sys.argv[1]), indent=1).encode(), mtime=0))
