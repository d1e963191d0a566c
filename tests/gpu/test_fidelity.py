"""What the fidelity gate catches on a real card, and how often it cries wolf. These stages need only `install`.

Every measurement goes into the record, and tests/gpu/fidelity_figures.py scores a record with today's limits.
"""

import json
import secrets
import subprocess

import pytest

from tests.gpu import fidelity_figures
from tests.gpu.card import FOLDER, HERE
from tests.gpu.test_stages import gate, retire

SETS = 30
MODELS = {"dense": {}, "experts": {"model": "ibm-granite/granite-3.1-1b-a400m-instruct"}}
TRITON = {"attention-backend": "triton"}
HARMLESS = {
    "restarted": {"random-seed": 1},
    "no CUDA graphs": {"disable-cuda-graph": True},
    "chunks of 256": {"chunked-prefill-size": 256},
    "Triton attention": TRITON,
    "float16": {"dtype": "float16"},
}
PRECISIONS = {
    "FP8 KV (e4m3), Triton": {**TRITON, "kv-cache-dtype": "fp8_e4m3"},
    "FP8 KV (e5m2), Triton": {**TRITON, "kv-cache-dtype": "fp8_e5m2"},
    "FP8 KV (e4m3), FlashAttention 3": {"attention-backend": "fa3", "kv-cache-dtype": "fp8_e4m3"},
    "weights in FP8": {"quantization": "fp8"},
}
DAMAGE = {"dense": ["four-bits"], "experts": ["four-bits", "dead-experts"]}
OTHER_GATES = ("tool_calls", "json", "vision", "responses", "messages", "completions", "retrieval", "speed")
NOT_THE_SUBJECT = {"skip": "Not the subject here."}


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

    def serve(self, **keys):
        """Whatever the gates say, the release goes live, so that it can be measured. Returns the gate's result."""
        service = self.card.service(cache=False, **{**MODELS[self.model], **keys})
        service["gates"] = {
            "health": {
                "select": [],
                "waive": dict.fromkeys(("known-answer", "known-answer-streamed", "burst"), "Any."),
            },
            "fidelity": {"blocking": False},
            **dict.fromkeys(OTHER_GATES, NOT_THE_SUBJECT),
        }
        self.card.want(service).run("site")
        return gate(self.card.ask("evidence", "promotion"), "fidelity")

    def ask(self, sets, record=False):
        """The module's results. It knows nothing of the inventory, so to it no change was asked for."""
        card, answer = self.card, self.card.folder / "answer.json"
        given = {
            "engine": card.ask("engine"),
            "references": f"{FOLDER}/references/{self.model}",
            "record": record,
            "sets": sets,
            "first_seed": secrets.randbelow(10**9),
            "answer": str(answer),
        }
        question = card.folder / "question.json"
        question.write_text(json.dumps({f"gpu_suite_{name}": value for name, value in given.items()}))
        words = [card.programs / "ansible-playbook", HERE / "fidelity.yml", "-i", card.given, "-e", f"@{question}"]
        done = subprocess.run([*words, *card.options], env=card.environment, capture_output=True, text=True, input="")
        question.unlink()
        assert done.returncode == 0, done.stdout + done.stderr
        return [fidelity_figures.kept(result) for result in json.loads(answer.read_text())]


@pytest.fixture(params=MODELS)
def bench(card, request):
    retire(card)
    yield Bench(card, request.param)
    retire(card)


def test_fidelity_harmful(bench, record):
    record["first_install"] = fidelity_figures.kept(bench.serve())
    bench.ask(1, record=True)
    record["asked"], record["unasked"] = asked, unasked = {}, {}

    def measure(name, **keys):
        asked[name] = fidelity_figures.kept(bench.serve(**keys))
        (unasked[name],) = bench.ask(1)

    for name, args in {**PRECISIONS, **other_positions(bench.card.ask("engine")["config"])}.items():
        measure(name, args=args)
    for how in DAMAGE[bench.model]:
        bench.serve()
        measure(how, model=bench.card.ask("damaged_copy", how))
    assert record["first_install"]["status"] == "passed"
    assert [name for name, each in unasked.items() if not fidelity_figures.is_alarm(each)] == []
    assert [name for name, each in asked.items() if not each["metrics"].get("beyond_noise")] == []
    assert [name for name in PRECISIONS if asked[name]["status"] != "passed"] == []
    assert max(each["seconds"] for each in unasked.values()) <= 30
    assert max(case["tokens"] for each in unasked.values() for case in each["cases"].values()) <= 5000


def test_fidelity_harmless(bench, record, stages):
    """Each model gives 150 of the 300 runs, of which one at most may be an alarm."""
    bench.serve()
    record["references"] = bench.ask(SETS, record=True)
    record["harmless"] = {}
    for name, args in HARMLESS.items():
        bench.serve(args=args)
        record["harmless"][name] = bench.ask(SETS)
    runs = [run for each in record["harmless"].values() for run in each]
    record["alarms"] = sum(map(fidelity_figures.is_alarm, runs))
    assert all(len(run["cases"]) >= 5 for run in runs), "A measure was left out."
    assert sum(stage.get("alarms", 0) for stage in stages.values()) <= 1
