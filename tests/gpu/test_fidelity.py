"""What the fidelity gate catches on a real card, and how often it cries wolf. These stages need only `install`.

Every measurement goes into the record, and tests/gpu/fidelity_figures.py scores a record with today's limits.
"""

import json
import secrets
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible.utils.vars import merge_hash

from tests.gpu import fidelity_figures
from tests.gpu.card import FOLDER, HERE
from tests.gpu.test_stages import gate, only_alive, retire

SETS = 30
EXPERTS = "ibm-granite/granite-3.1-1b-a400m-instruct"
ARGS = {"cuda-graph-max-bs-decode": 32, "max-total-tokens": 16384, "sleep-on-idle": True}
TRITON = {"attention-backend": "triton"}
HARMLESS = {
    "restarted": "--random-seed 1",
    "no CUDA graphs": "--cuda-graph-backend-decode disabled --cuda-graph-backend-prefill disabled",
    "chunks of 256": "--chunked-prefill-size 256",
    "Triton attention": "--attention-backend triton",
    "float16": "--dtype float16",
}
# An engine, and its sets of prompts. Without graphs it takes three times as long, so three share that work.
COPIES = [
    (change, range(first, first + each))
    for change, each in {**dict.fromkeys(HARMLESS, SETS), "no CUDA graphs": SETS // 3}.items()
    for first in range(0, SETS, each)
]
PRECISIONS = {
    "FP8 KV (e4m3), Triton": {**TRITON, "kv-cache-dtype": "fp8_e4m3"},
    "FP8 KV (e5m2), Triton": {**TRITON, "kv-cache-dtype": "fp8_e5m2"},
    "FP8 KV (e4m3), FlashAttention 3": {"attention-backend": "fa3", "kv-cache-dtype": "fp8_e4m3"},
    "weights in FP8": {"quantization": "fp8"},
}
# Every change of a stage is held to its first, sound release. So it has no precision twice, and damage comes last.
HARMFUL = {
    "dense-1": ["FP8 KV (e4m3), Triton", "FP8 KV (e5m2), Triton", "RoPE's base halved", "YaRN left on"],
    "dense-2": ["FP8 KV (e4m3), FlashAttention 3", "weights in FP8", "four-bits"],
    "experts-1": ["FP8 KV (e4m3), Triton", "RoPE's base halved", "dead-experts"],
    "experts-2": ["weights in FP8", "four-bits"],
}


def other_positions(config):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": config["max_position_embeddings"]}
    theta = config["rope_theta"]
    overrides = {
        "RoPE's base halved": {"rope_parameters": {"rope_type": "default", "rope_theta": theta / 2}},
        "YaRN left on": {"rope_parameters": {**yarn, "rope_theta": theta}},
    }
    return {name: {"json-model-override-args": each} for name, each in overrides.items()}


class Bench:
    def __init__(self, card, model):
        self.card, self.model = card, model

    def service(self, **keys):
        base = self.card.service(cache=False, args=ARGS)
        if self.model == "experts":
            base.update(model=self.card.model(EXPERTS), files={})
        return merge_hash(base, keys)

    def serve(self, **keys):
        """Whatever the gate says, the release goes live, so that it can be measured. Returns what it said."""
        self.card.want(only_alive(self.service(**keys), fidelity={"blocking": False})).run("site")
        return fidelity_figures.kept(gate(self.card.ask("evidence", "promotion"), "fidelity"))

    def ask(self, engine, sets, record=False):
        """The module's results. It knows nothing of the inventory, so to it no change was asked for."""
        with tempfile.TemporaryDirectory() as folder:
            card, question, answer = self.card, Path(folder, "question.json"), Path(folder, "answer.json")
            given = {
                "engine": engine,
                "references": f"{FOLDER}/references/{self.model}",
                "record": record,
                "sets": list(sets),
                "first_seed": secrets.randbelow(10**9),
                "answer": str(answer),
            }
            question.write_text(json.dumps({f"gpu_suite_{name}": value for name, value in given.items()}))
            words = [card.programs / "ansible-playbook", HERE / "fidelity.yml", "-i", card.given, "-e", f"@{question}"]
            done = subprocess.run(
                [*words, *card.options], env=card.environment, capture_output=True, text=True, input=""
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return [fidelity_figures.kept(result) for result in json.loads(answer.read_text())]

    def ask_live(self, record=False):
        return self.ask(self.card.ask("engine"), [0], record)[0]


@pytest.fixture
def bench(card, part):
    retire(card)
    yield Bench(card, part.partition("-")[0])
    card.ask("end_copies")
    retire(card)


@pytest.mark.parametrize("part", HARMFUL)
def test_fidelity_harmful(bench, record, part):
    asked, unasked = {}, {}
    record.update(first_install=bench.serve(), asked=asked, unasked=unasked)
    bench.ask_live(record=True)
    flags = {**PRECISIONS, **other_positions(bench.card.ask("model_config"))}
    for name in HARMFUL[part]:
        keys = {"args": flags[name]} if name in flags else {"model": bench.card.ask("damaged_copy", name)}
        asked[name] = bench.serve(**keys)
        unasked[name] = bench.ask_live()
    assert record["first_install"]["status"] == "passed"
    assert [name for name, each in unasked.items() if not fidelity_figures.is_alarm(each)] == []
    assert [name for name, each in asked.items() if not each["metrics"].get("beyond_noise")] == []
    assert [name for name, each in asked.items() if name in PRECISIONS and each["status"] != "passed"] == []
    assert max(each["seconds"] for each in [*asked.values(), *unasked.values()]) <= 30
    assert max(case["tokens"] for each in unasked.values() for case in each["cases"].values()) <= 5000


@pytest.mark.parametrize("part", ["dense", "experts"])
def test_fidelity_harmless(bench, record, stages):
    """Each model gives 150 of the 300 runs, of which one at most may be an alarm. Eight engines share the card."""
    bench.card.want(only_alive(bench.service())).run("site")
    with ThreadPoolExecutor(len(COPIES)) as pool:
        references = pool.submit(bench.ask, bench.card.ask("engine"), range(SETS), record=True)
        engines = bench.card.ask("start_copies", [HARMLESS[change] for change, _sets in COPIES])
        record.update(references=references.result(), harmless={change: [] for change in HARMLESS})
        for (change, _sets), found in zip(COPIES, pool.map(bench.ask, engines, [sets for _change, sets in COPIES])):
            record["harmless"][change] += found
    runs = [run for each in record["harmless"].values() for run in each]
    record["alarms"] = sum(map(fidelity_figures.is_alarm, runs))
    assert len(runs) == 150 and all(len(run["cases"]) >= 5 for run in runs), "A measure was left out."
    assert sum(stage.get("alarms", 0) for stage in stages.values()) <= 1
