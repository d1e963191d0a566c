"""What the recorder and the replaying test share: the gate is run against a function that answers its requests."""

import json
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.model.fidelity import Yardsticks
from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.unit.proof.gates.rig import relaying

FIXTURE = Path(__file__).parents[1] / "fixtures/gates/fidelity.json.gz"
MODEL = "smollm2"
OPTIONS = {"replies": 2, "reply_tokens": 32, "long_tokens": 128}
SETS = 3


def key_of(path, body):
    """A request, without its cache namespace, which is drawn anew each time."""
    fields = json.loads(body or "{}")
    fields.pop("extra_key", None)
    return json.dumps([path, fields], sort_keys=True)


def judge(answer, seed, earlier=()):
    """The result, and the reference that it hands on."""
    kept = []
    with relaying(answer) as url:
        target = Target(url, MODEL, fidelity=Yardsticks(earlier=earlier, keep=kept.append))
        result = run_gate("fidelity", target, {**OPTIONS, "seed": seed})
    return result, kept[0] if kept else None
