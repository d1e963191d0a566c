"""The vision gate, against what SmolVLM-256M said under real SGLang. `make vision` records it anew."""

import json

from tests.unit.proof.gates.rig import failures
from tests.vision.replay import FIXTURE, fingerprint, run_vision

RECORDING = json.loads(FIXTURE.read_text())


def replay(name, **options):
    unknown = {"status": 500, "type": "text/plain", "body": "This picture or question has not met a real model."}
    return run_vision(lambda path, body: RECORDING[name].get(fingerprint(path, body), unknown), **options)


def test_a_real_model_reads_the_pictures_and_fails_where_it_is_wrong():
    result = replay("replies")
    assert len(result["cases"]) == 18 and result["status"] == "failed"
    # So small a model cannot compare two counts, and always says "first".
    assert list(failures(result)) == ["two-images-1", "two-images-3"]
    assert all("order was lost" in cause for cause in failures(result).values())
    assert replay("replies", select=["colour", "shape", "count", "position", "ocr"])["passed"]


def test_the_same_model_passes_no_first_case_when_it_is_shown_white_pictures():
    causes = failures(replay("blind", repeats=1))
    assert len(causes) == 6 and all("misread" in cause for cause in causes.values())
