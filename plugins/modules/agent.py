#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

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
    description: The request as JSON.
    type: str
    required: true
  version:
    description: The digest of the controller's host-side code. Any other installed code is not used.
    type: str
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

import gc
import json
import sys
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.layout import VERIFY_CODE


def installed(version: str) -> Path | None:
    try:
        config = json.loads(Path("/etc/hearth/host.json").read_bytes())
        folder = Path(config["layout"]["opt"], "agent", version)
        return folder if (folder / "main.py").exists() else None
    except (OSError, ValueError, KeyError):
        return None


def main() -> None:
    text = {"type": "str", "required": True}
    spec = {"operation": text, "request": {**text, "no_log": True}, "version": text}
    module = AnsibleModule(spec, supports_check_mode=True)
    folder = installed(module.params["version"])
    if folder is None or module.run_command(list(VERIFY_CODE), cwd=str(folder))[0]:
        module.exit_json()
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    from hearth.agent.operations.table import answer  # module_utils/agent/operations/table.py, as SetUp installed it

    result = answer(module.params["operation"], module.params["request"], module.check_mode)
    gc.freeze()  # the process ends here, so nothing needs collecting
    module.exit_json(**result)


if __name__ == "__main__":
    main()
