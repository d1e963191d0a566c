"""Run the gates on a real embedding model and a real reranker under real SGLang, on the CPU, and record the replies.

    make pooling PYTHON_WITH_SGLANG=/path/to/venv/bin/python

That environment needs SGLang 0.5.23, and is left as it is. The models are kept in ~/.cache/hearth-sglang.
"""

import gzip
import json
import sys
import time

from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints

from tests.pooling.replay import FIXTURE, KINDS_ASKED, MODEL, PATH, REQUESTS, fingerprint, judge
from tests.rig.cpu_engine import STORE, forward, running

FLAGS = "--device cpu --attention-backend torch_native --sleep-on-idle --enable-metrics --is-embedding"
# Without chunks, SGLang reserves more than a small machine has, unless it is given a fraction.
ENCODER = "--disable-radix-cache --chunked-prefill-size -1 --mem-fraction-static 0.3"
RUNS = {
    "embedding": ("sentence-transformers/all-MiniLM-L6-v2", f"{FLAGS} {ENCODER}"),
    "embedding-with-cache": ("sentence-transformers/all-MiniLM-L6-v2", FLAGS),
    "rerank": ("cross-encoder/ms-marco-MiniLM-L6-v2", f"{FLAGS} {ENCODER}"),
}


def record(python, name):
    repo, flags = RUNS[name]
    model = checkpoints.ensure({"repo": repo, "revision": "main"}, STORE, {})
    run = {"recorded": time.strftime("%Y-%m-%d"), "model": repo, "commit": model["commit"], "flags": flags}
    with running(python, ["--model-path", model["path"], "--served-model-name", MODEL, *flags.split()]) as port:

        def ask(path, body):
            reply = forward(port, path, body)
            return {**reply, "body": reply["body"].replace(model["path"], PATH)}

        run["sglang"] = json.loads(ask("/server_info", None)["body"])["version"]
        own = REQUESTS[name.partition("-")[0]]
        run["contract"] = {key: ask(path, json.dumps({"model": MODEL, **body})) for key, (path, body) in own.items()}
        for kind in KINDS_ASKED[name]:
            replies = run[kind] = {}

            def answer(path, body, replies=replies):
                reply = ask(path, body)
                if path == "/server_info" and reply["status"] == 200:  # the rest is this machine's paths
                    reply["body"] = json.dumps({"random_seed": json.loads(reply["body"])["random_seed"]})
                replies.setdefault(fingerprint(path, body), []).append(reply)
                return reply

            for result in judge(kind, answer).values():
                print(f"{name}, asked as {kind}: {result['msg']}", [case["metrics"] for case in result["cases"]])
    return run


if __name__ == "__main__":
    recording = json.loads(gzip.decompress(FIXTURE.read_bytes())) if sys.argv[2:] and FIXTURE.exists() else {}
    for run_name in sys.argv[2:] or RUNS:
        recording[run_name] = record(sys.argv[1], run_name)
        FIXTURE.write_bytes(gzip.compress(json.dumps(recording, indent=1).encode(), mtime=0))
