"""SGLang's own benchmark, from the live release's build and against its engine. on_host.py calls this."""

import json
import subprocess
import tempfile
from pathlib import Path

from on_host import live

# Its imports take longer than a run. It has been renamed, so the build is asked which name it has.
IN_ONE_PROCESS = """
import importlib.util, json, runpy, sys
module = next(filter(importlib.util.find_spec, ["sglang.benchmark.server_traffic", "sglang.bench_serving"]))
for sys.argv[1:] in json.loads(sys.argv[1]):
    runpy.run_module(module, run_name="__main__")
"""


def benchmark(bodies, concurrency):
    """For each number of callers, its figures. The key goes in the environment."""
    release = live()
    with tempfile.TemporaryDirectory() as folder:
        prompts, output = Path(folder, "prompts.jsonl"), Path(folder, "results.jsonl")
        prompts.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        env = {**release["process_env"], "HOME": folder, "OPENAI_API_KEY": release["key"], "HF_HUB_OFFLINE": "1"}
        words = ["--backend", "sglang-oai-chat", "--disable-tqdm", "--flush-cache", "--output-file", str(output)]
        words += ["--base-url", f"http://127.0.0.1:{release['port']}", "--served-model-name", release["served_name"]]
        words += [f"--{name}={release['checkpoints']['model']['path']}" for name in ("model", "tokenizer")]
        words += ["--dataset-name", "openai", "--dataset-path", str(prompts)]
        # Its clock also covers a call to /server_info, so a run has to be long.
        counts = [min(len(bodies), max(10, 6 * callers)) for callers in concurrency]
        runs = [
            [*words, f"--max-concurrency={callers}", f"--warmup-requests={callers}", f"--num-prompts={count}"]
            for callers, count in zip(concurrency, counts)
        ]
        argv = [*release["python"], "-c", IN_ONE_PROCESS, json.dumps(runs)]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, (done.stdout + done.stderr)[-3000:].replace(release["key"], "[key]")
        results = [json.loads(line) for line in output.read_text().splitlines()]
    assert [each["completed"] for each in results] == counts, "Some of its requests failed."
    return {
        callers: {"output_tok_s": each["output_throughput"], "caller_tok_s": 1000 / each["mean_tpot_ms"]}
        for callers, each in zip(concurrency, results)
    }
