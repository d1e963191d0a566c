#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: checkpoint
short_description: Download and verify a model at one commit
version_added: 0.1.0
description:
  - Keeps a Hugging Face model in a store on the host. Every file is checked against the hub's size and hash, and
    every shard that the index names must exist. Weights in formats that SGLang does not load are left out.
  - A transfer resumes, retries, and notices a stall. Free space and access are checked first.
  - A converged run reads no weights and needs no network. Nothing but Python is needed on the host.
options:
  repo:
    description: The model's name on the hub, as C(org/name). Give this and O(store), or else O(path).
    type: str
  revision:
    description: A commit, branch or tag. A branch or tag is resolved once, and stays there until O(refresh) is set.
    type: str
    default: main
  store:
    description: The folder that holds checkpoints. It is created if it is missing.
    type: path
  path:
    description: A model folder that is on the host already. It is checked for completeness and never written to.
    type: path
  refresh:
    description: Resolve O(revision) again and move its pin. The earlier commit stays in the store.
    type: bool
    default: false
  verify:
    description:
      - V(quick) compares sizes and modification times with the manifest, and hashes only the files that differ.
      - V(full) hashes every file. Either one downloads again what it finds wrong.
    type: str
    choices: [quick, full]
    default: quick
  endpoint:
    description: The hub's URL. If unset, E(HF_ENDPOINT), and then C(https://huggingface.co).
    type: str
  token:
    description:
      - For a gated or private model. If unset, E(HF_TOKEN). It is sent to O(endpoint) and nowhere else.
      - With a token, only root and the group C(sglang) can read the model. The group is made if it is missing.
    type: str
  mirrors:
    description:
      Other hosts' stores, each an absolute path or an HTTP URL, and Hugging Face caches on the host.
      They are tried in order, before the hub.
    type: list
    elements: str
    default: []
  stall_timeout:
    description: Seconds of silence, or of less than 1 kB/s, after which a connection is dropped and tried again.
    type: float
    default: 60
  retries:
    description: How often to try again after failures in a row. A try that gains ground starts the count afresh.
    type: int
    default: 5
  connections:
    description: How many files to download at once.
    type: int
    default: 8
  proxy:
    description: An HTTP proxy's URL. If unset, E(https_proxy) and E(http_proxy).
    type: str
  no_proxy:
    description: Hosts to reach directly, separated by commas. If unset, E(no_proxy).
    type: str
  ca_file:
    description: A PEM file on the host, trusted as well as the system's CAs. If unset, E(REQUESTS_CA_BUNDLE).
    type: path
extends_documentation_fragment: [hearth.sglang.common, hearth.sglang.common.diff_mode]
attributes:
  check_mode:
    details: Checks the name, access and free space, and writes nothing.
  diff_mode:
    support: none
"""

EXAMPLES = r"""
- name: Download a model
  hearth.sglang.checkpoint:
    repo: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: a10cc1512eabd3dde888204e902eca88bddb4951
    store: /var/lib/hearth/checkpoints
  register: model

- name: Hash every file, and repair from another host's store
  hearth.sglang.checkpoint:
    repo: Qwen/Qwen3.6-27B
    store: /var/lib/hearth/checkpoints
    verify: full
    mirrors: [/mnt/shared/checkpoints]
"""

RETURN = r"""
path:
  description: The folder to give to the engine.
  returned: success
  type: str
  sample: /var/lib/hearth/checkpoints/HuggingFaceTB--SmolLM2-360M-Instruct/a10cc1512eabd3dde888204e902eca88bddb4951
commit:
  description: The commit that the folder holds. Null with O(path).
  returned: success
  type: str
  sample: a10cc1512eabd3dde888204e902eca88bddb4951
"""

from pathlib import Path

from ansible.module_utils.basic import AnsibleModule, env_fallback

from ..module_utils.base import defaults
from ..module_utils.base.modules import failing
from ..module_utils.model.specs import CheckpointSpec
from ..module_utils.provision.checkpoint.api import ensure, keep


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "repo": {"type": "str"},
            "revision": {"type": "str", "default": defaults.CHECKPOINT_REVISION},
            "store": {"type": "path"},
            "path": {"type": "path"},
            "refresh": {"type": "bool", "default": defaults.CHECKPOINT_REFRESH},
            "verify": {"type": "str", "choices": ["quick", "full"], "default": defaults.CHECKPOINT_VERIFY},
            "endpoint": {"type": "str"},
            "token": {"type": "str", "no_log": True, "fallback": (env_fallback, ["HF_TOKEN"])},
            "mirrors": {"type": "list", "elements": "str", "default": []},
            "stall_timeout": {"type": "float", "default": defaults.CHECKPOINT_STALL_TIMEOUT},
            "retries": {"type": "int", "default": defaults.CHECKPOINT_RETRIES},
            "connections": {"type": "int", "default": defaults.CHECKPOINT_CONNECTIONS},
            "proxy": {"type": "str", "no_log": True},
            "no_proxy": {"type": "str"},
            "ca_file": {"type": "path"},
        },
        required_one_of=[("repo", "path")],
        mutually_exclusive=[("repo", "path")],
        required_by={"repo": "store"},
        supports_check_mode=True,
    )
    params = module.params
    spec: CheckpointSpec = {"repo": params["repo"], "revision": params["revision"], "path": params["path"]}
    if not params["path"] and not params["store"]:
        module.fail_json(msg="Give repo and store, or path. One of them is empty.")
    store = Path(params["store"] or "")
    with failing(module):
        result = ensure(spec, store, params, refresh=params["refresh"], check_mode=module.check_mode)
        if result["commit"] and not module.check_mode:
            keep(spec, result["commit"], store)
    for line in result.pop("lines", []):
        module.warn(line)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
