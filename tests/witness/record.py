"""Record what SmolLM2-360M under real SGLang answers the gates that judge by token ids.

    make witness PYTHON_WITH_SGLANG=/path/to/venv/bin/python

That environment needs SGLang 0.5.23 with the patches of the recipe smollm2-cpu, and is left as it is.
"""

import gzip
import json
import sys
import time

from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints

from tests.rig.cpu_engine import STORE, forward, running
from tests.witness.replay import FIXTURE, MODEL, REQUESTS, RUNS, fingerprint, judge
from tools.checkout import ROOT

FLAGS = [
    *("--served-model-name", MODEL, "--device", "cpu", "--dtype", "float32", "--attention-backend", "torch_native"),
    *("--sleep-on-idle", "--tool-call-parser", "hermes", "--reasoning-parser", "qwen3"),
    *("--chat-template", str(ROOT / "recipes/templates/smollm2-tools.jinja")),
    *("--default-chat-template-kwargs", '{"enable_thinking": false}'),
]
# The rest of these pages is this machine's paths.
KEPT = {"/server_info": ("version", "tool_call_parser"), "/model_info": ("has_image_understanding",)}


def record(port):
    replies, contract = {}, {}
    for name, (path, body) in REQUESTS.items():
        contract[name] = forward(port, path, json.dumps({"model": MODEL, **body}))

    def answer(path, body):
        reply = forward(port, path, body)
        if path in KEPT:
            page = json.loads(reply["body"])
            reply["body"] = json.dumps({key: page[key] for key in KEPT[path]})
        return replies.setdefault(fingerprint(path, body), reply)

    for name in RUNS:
        print(judge(name, answer)["msg"], flush=True)
        recording = {"recorded": time.strftime("%Y-%m-%d"), "contract": contract, "replies": replies}
        FIXTURE.write_bytes(gzip.compress(json.dumps(recording, indent=1).encode(), mtime=0))


if __name__ == "__main__":
    model = checkpoints.ensure({"repo": "HuggingFaceTB/SmolLM2-360M-Instruct", "revision": "main"}, STORE, {})
    with running(sys.argv[1], ["--model-path", model["path"], *FLAGS]) as engine_port:
        record(engine_port)
