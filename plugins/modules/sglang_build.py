#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_build
short_description: Build one immutable SGLang engine
version_added: 0.1.0
description:
  - Makes an environment from a wheel version, a git commit or a working tree, or pulls an image, and applies patches.
  - A build is named by a hash of its inputs, is import-checked before it counts as finished, and is never edited.
  - An edit in a build's environment is undone, and a copy of it is kept.
  - The host needs only Python. uv, a suitable Python and system packages are fetched when a build needs them.
  - A converged run needs no network.
options:
  engine:
    description:
      - Which SGLang, written as the C(engine) of a service. One of C(version), C(git) (with C(ref)), C(path) and
        C(image); then C(patches), C(without_patches), C(lock), C(packages), C(python), C(kernels) or C(runtime).
      - Patches and locks are read on the controller. If empty, the collection's default version.
    type: dict
    default: {}
  refresh:
    description: Resolve a branch or tag again and move its pin. Earlier builds stay.
    type: bool
    default: false
  index_url:
    description: A Python package index to use in place of PyPI.
    type: str
  find_links:
    description: Folders on the host, or pages, that hold wheels. Without O(index_url), no index is asked.
    type: list
    elements: str
    default: []
  environment:
    description: Variables for every download, such as C(https_proxy) and C(SSL_CERT_FILE).
    type: dict
    default: {}
  constraints:
    description: Versions that a new build must have, each C(name==version). Give it another host's RV(packages).
    type: list
    elements: str
    default: []
  export_to:
    description: A folder on the host to fill with the build's wheels, for other hosts' O(find_links).
    type: path
  export_packages:
    description: Further requirements to put in O(export_to), with their dependencies.
    type: list
    elements: str
    default: []
  cache_dir:
    description: uv's cache. Builds share their files with it only on the same file system. If unset, beside them.
    type: path
  cuda_home:
    description: The CUDA toolkit for compiled kernels. If unset, the newest CUDA 13 under C(/usr/local).
    type: path
  max_jobs:
    description: Compiler jobs for compiled kernels. With V(0), one for each 8 GiB of free memory.
    type: int
    default: 0
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.common.diff_mode
  - hearth.sglang.layout
attributes:
  check_mode:
    details: Resolves the engine and says whether it would be built. Writes nothing.
  diff_mode:
    details: Shows the build's id before and after.
"""

EXAMPLES = r"""
- name: Build a release from its lock, with a shipped patch and one of ours
  hearth.sglang.sglang_build:
    engine:
      version: 0.5.23
      patches: [sm120-all-reduce, files/scheduler.patch]
  register: build

- name: Build a pull request
  hearth.sglang.sglang_build:
    engine:
      git: https://github.com/sgl-project/sglang
      ref: pull/23750

- name: Build on a closed network
  hearth.sglang.sglang_build:
    engine:
      version: 0.5.23
    find_links: [/mnt/shared/wheels]
"""

RETURN = r"""
id:
  description: The build's name. Null in check mode if the host cannot resolve the engine yet.
  returned: success
  type: str
  sample: 85983eb212c8
path:
  description: The build's folder.
  returned: when the build exists
  type: str
  sample: /opt/hearth/builds/85983eb212c8
version:
  description: SGLang's version.
  returned: when the build exists
  type: str
commit:
  description: The commit of a git engine, else null.
  returned: when the build exists
  type: str
image:
  description: The name and digest of an image engine, else null.
  returned: when the build exists
  type: str
command:
  description: What starts the server, before its flags. For an image, inside the container.
  returned: when the build exists
  type: list
  elements: str
patches:
  description: Each patch's C(name) and C(state), which is V(applied), or V(upstream) if the source had it already.
  returned: when the build exists
  type: list
  elements: dict
repairs:
  description: A sentence for each edited build on the host, which says whether it was made again.
  returned: success
  type: list
  elements: str
  version_added: 0.2.0
packages:
  description: Everything that is installed, as C(name==version).
  returned: when the build exists
  type: list
  elements: str
"""

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.machine import roots
from ..module_utils.base import defaults
from ..module_utils.base.layout import Layout
from ..module_utils.base.modules import failing
from ..module_utils.provision.build import api, web

SHOWN = ("id", "path", "version", "commit", "image", "command", "patches", "packages")


def converge(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    spec, layout = params["engine"], Layout.from_dict(params["layout"])
    pinned = api.pin(spec, layout, params, params["refresh"])
    roots.claim(layout, check_mode)
    name = api.name_of(layout, pinned) if api.is_pinned(pinned) else None
    record: Mapping[str, Any] | None = api.status(layout, name) if name else None
    before = record["id"] if record else None
    repairs = []
    if check_mode:
        changed = api.would_change(spec, layout, params, pinned)
    else:
        record = api.ensure(spec, layout, params, pinned=pinned, refresh=params["refresh"])
        changed, repairs = record["changed"], record["repairs"]
    result = {key: record[key] for key in SHOWN} if record else {"id": name}
    diff = {"before": {"build": before}, "after": {"build": result["id"] or "to be resolved"}}
    return {**result, "changed": changed, "repairs": repairs, "diff": diff}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "engine": {"type": "dict", "default": {}},
            "refresh": {"type": "bool", "default": defaults.SGLANG_BUILD_REFRESH},
            "index_url": {"type": "str", "no_log": True},
            "find_links": {"type": "list", "elements": "str", "default": [], "no_log": True},
            "environment": {"type": "dict", "default": {}, "no_log": True},
            "constraints": {"type": "list", "elements": "str", "default": []},
            "export_to": {"type": "path"},
            "export_packages": {"type": "list", "elements": "str", "default": []},
            "cache_dir": {"type": "path"},
            "cuda_home": {"type": "path"},
            "max_jobs": {"type": "int", "default": defaults.SGLANG_BUILD_MAX_JOBS},
            "layout": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    # Ansible has kept these options out of the log. It would also blank every "1" in our result if one value were "1".
    module.no_log_values = web.secrets(module.params)
    with failing(module, OSError):
        module.exit_json(**converge(module.params, module.check_mode))


if __name__ == "__main__":
    main()
