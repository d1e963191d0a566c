"""The vision gate against a server whose replies come from a function: a real engine's, live or recorded."""

import base64
import hashlib
import json
import re
import zlib

from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.unit.proof.gates.rig import relaying
from tools.checkout import ROOT

FIXTURE = ROOT / "tests/fixtures/gates/smolvlm-256m.json"
MODEL = "smolvlm"
_PIXELS = slice(41, -16)  # of a PNG with one chunk of data


def fingerprint(path, body):
    """Names a request by its words and its pixels, however this Python's zlib packs them."""

    def pixels(found):
        return hashlib.sha256(zlib.decompress(base64.b64decode(found[1])[_PIXELS])).hexdigest().encode()

    if not body:
        return path
    request = json.loads(re.sub(rb'base64,([^"]+)', pixels, body))
    return hashlib.sha256(json.dumps([request["messages"], request["stream"]]).encode()).hexdigest()[:16]


def run_vision(answer, **options):
    with relaying(answer) as url:
        return run_gate("vision", Target(url, MODEL), {"max_tokens": 32, "timeout": 3600, **options})
