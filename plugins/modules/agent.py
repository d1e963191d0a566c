#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

DOCUMENTATION = """
module: agent
short_description: Internal. Pass a request to the code that is installed on the host
version_added: 0.1.0
author: The hearth.sglang maintainers (!UNKNOWN)
description:
  - Does what M(hearth.sglang.host) does, without sending and compiling the collection's code for every task.
  - It is internal to the collection's roles and playbooks, and may change. Use those.
options:
  operation:
    description: What to do.
    type: str
    required: true
  request:
    description: The request as JSON, in base64, since Ansible rewrites some words in a module of this kind.
    type: str
    required: true
  version:
    description: The digest of the controller's host-side code. Any other installed code is not used.
    type: str
    required: true
  verify:
    description: The command that succeeds in the code's folder if the code is undamaged.
    type: list
    elements: str
    required: true
"""

EXAMPLES = """
- name: Read the host; the action plugin calls this module where it can
  hearth.sglang.host:
    operation: survey
"""

RETURN = """
reply:
  description: The host's answer as JSON.
  returned: when that version is installed, and undamaged
  type: str
"""

import sys

if "" in sys.path:  # Python read this from its input, and would import from the login's home folder
    sys.path.remove("")

import base64
import gc
import json
import subprocess
from pathlib import Path
from typing import Any

# Ansible puts the arguments here, and sends this file alone. Its own library would take longer to compile on the host
# than most requests take to answer.
ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""


def installed(version: str) -> "Path | None":
    try:
        config = json.loads(Path("/etc/hearth/host.json").read_bytes())
        folder = Path(config["layout"]["opt"], "agent", version)
        return folder if (folder / "main.py").exists() else None
    except (OSError, ValueError, KeyError):
        return None


def result(arguments: dict[str, Any]) -> dict[str, Any]:
    folder = installed(arguments["version"])
    if folder is None or subprocess.run(arguments["verify"], cwd=folder, capture_output=True, check=False).returncode:
        return {}
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    from hearth.agent.operations.table import answer  # module_utils/agent/operations/table.py, as SetUp installed it

    request = base64.b64decode(arguments["request"]).decode()
    found: dict[str, Any] = answer(arguments["operation"], request, arguments["_ansible_check_mode"])
    gc.freeze()  # the process ends here, so nothing needs collecting
    return found


def main() -> None:
    if ARGUMENTS.startswith("{"):  # ansible-test also runs it, with none
        sys.stdout.write(f"\n{json.dumps(result(json.loads(ARGUMENTS)))}\n")


if __name__ == "__main__":
    main()
