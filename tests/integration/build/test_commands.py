"""The launch commands that SGLang ships in its wheel, pasted into an inventory for that version."""

import json
import re

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site, resolve

from tests.integration.build.support import wheel

VERSION = "1.0.1"


def refusal(entry):
    service = {"name": "a", "engine": {"version": VERSION}, "args": entry["command"], "env": entry["env"]}
    try:
        resolve({"sglang_services": [service]}, Site())
    except HearthError as error:
        return str(error)
    return ""


def test_no_command_for_an_nvidia_card_is_refused_for_its_flags():
    with wheel(VERSION) as archive:
        names = [name for name in archive.namelist() if re.search(r"cli/_commands/.*\.json$", name)]
        entries = [entry for name in names for entry in json.loads(archive.read(name))]
    nvidia = [entry for entry in entries if not entry["hw"].startswith("mi")]
    assert len(nvidia) == 846
    refused = [text for text in map(refusal, nvidia) if re.search(r", (args|env)\b", text)]
    assert [text for text in refused if "It names something on the hub" not in text] == []
    assert len(refused) == 6  # an engine runs offline, so those could not start
