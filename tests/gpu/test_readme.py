"""The README's inventory and its first request, word for word. It leaves the host idle."""

import json
import re

import yaml

from tests.gpu.test_stages import retire
from tests.rig.site import ROOT


def test_readme(card, record):
    text = (ROOT / "README.md").read_text()
    inventory = yaml.safe_load(re.search(r"```yaml\n(.*?)```", text, re.S)[1])
    retire(card)
    try:
        card.want(*inventory["gpu"]["vars"]["sglang_services"]).run("site")
        record["evidence"] = card.ask("evidence", "promotion")
        reply = json.loads(card.ask("run", "sh", "-c", re.search(r"```sh\n(curl .*?)```", text, re.S)[1]))
    finally:
        retire(card)
    record["answer"] = reply["choices"][0]["message"]["content"]
    assert record["evidence"]["outcome"] == "committed" and "Paris" in record["answer"]
