"""The parsers, and the stand-in GPU, against what tests/hardware/gpu.yml recorded on a real H100 and H200."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu import smi
from ansible_collections.hearth.sglang.plugins.module_utils.provision.gpu.facts import gather

RECORDS = {path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("recorded/*.json")}
WORDS = RECORDS["h100"]["nvidia_smi"]


def test_the_recording_is_of_the_questions_that_we_ask():
    assert WORDS["cards"]["cmd"][1:] == [f"--query-gpu={smi.CARD_FIELDS}", smi.CSV]
    assert WORDS["holders"]["cmd"][1:] == [f"--query-compute-apps={smi.HOLDER_FIELDS}", smi.CSV]


def test_real_output_is_parsed(tmp_path):
    (card,), driver, complaint = smi.parse_cards(WORDS["cards"]["stdout"])
    assert (driver, complaint) == ("580.178.04", None)
    assert (card["memory_total"], card["memory_used"]) == (81559 * 2**20, 1551 * 2**20)
    assert (card["compute_capability"], card["address"], card["mig"]) == ("9.0", "0000:00:06.0", False)
    holders = smi.parse_holders(WORDS["holders"]["stdout"], tmp_path)
    assert holders == {card["uuid"]: [{"pid": 739, "process": "python3", "unit": None, "memory": 1542 * 2**20}]}
    assert smi.parse_links(WORDS["topology"]["stdout"]) == {0: "pcie"}


@pytest.mark.parametrize("query", ["cards", "holders", "units", "holder_units", "unknown", "list"])
def test_the_stand_in_answers_as_the_real_tool_did(rig, query):
    (uuid,) = rig.install(1, "h100")
    pid = rig.hold(uuid, 1551 if query == "cards" else 1542).pid
    done = subprocess.run(WORDS[query]["cmd"], capture_output=True, text=True)
    expected = re.sub(r"GPU-[0-]{36}", uuid, WORDS[query]["stdout"]).replace(", 739,", f", {pid},")
    expected = expected.replace("/usr/bin/python3", "/bin/cat").replace("00:06.0", "01:00.0")
    assert (done.returncode, done.stdout.strip()) == (WORDS[query]["rc"], expected)


@pytest.mark.parametrize("model", ["h100", "h200"])
def test_the_stand_in_gives_the_facts_that_the_real_card_gave(rig, model):
    rig.install(1, model)
    facts, real = gather(root=rig.root), RECORDS[model]["idle"]
    assert facts.keys() == real.keys()
    assert facts["state"] == real["state"] == "working"
    identity = dict.fromkeys(("uuid", "address", "utilization"))
    assert facts["gpus"][0] | identity == real["gpus"][0] | identity
