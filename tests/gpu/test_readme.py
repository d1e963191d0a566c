"""The README's inventory and its first request, word for word. It leaves the host idle."""

import json

import yaml

from tests.gpu.test_stages import retire
from tests.rig.site import ROOT
from tests.unit.docs.manual import examples


def test_readme(card, record):
    readme = [ROOT / "README.md"]
    inventory = yaml.safe_load(examples("yaml", pages=readme)[0].text)
    request = next(each.text for each in examples("sh", pages=readme) if each.text.startswith("curl "))
    retire(card)
    try:
        card.want(*inventory["gpu"]["vars"]["sglang_services"]).run("site")
        record["evidence"] = card.ask("evidence", "promotion")
        reply = json.loads(card.ask("run", "sh", "-c", request))
    finally:
        retire(card)
    record["answer"] = reply["choices"][0]["message"]["content"]
    assert record["evidence"]["outcome"] == "committed" and "Paris" in record["answer"]
