#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: router
short_description: Run the router in front of a host's engines
version_added: 0.1.0
description:
  - Sets up C(hearth-router.service), an nginx instance with its own account and configuration.
  - Installs nginx and njs only if they are missing, and neither starts nor reloads the stock nginx service.
  - nginx checks a new configuration before it replaces the live one. A change of keys reloads nothing.
  - Leaves the routes as they are.
extends_documentation_fragment:
  - hearth.sglang.common
  - hearth.sglang.common.diff_mode
  - hearth.sglang.layout
attributes:
  check_mode:
    details: Says what would change, and fails on a port that is taken or a certificate that cannot be used.
  diff_mode:
    details: Shows changes to the configuration and which keys come and go, never a key.
options:
  listen:
    description: The IP address to listen on. C(0.0.0.0) is every IPv4 address, and C(::) every address of both kinds.
    type: str
    default: 127.0.0.1
  port:
    description: The port that callers use. Changing an address or a port restarts the router.
    type: int
    default: 8000
  api_keys:
    description: >-
      The keys that callers may use; empty lets everyone in. An entry is a key, or a mapping with C(name) and
      C(key), and optionally the C(aliases) that it may use and its own C(max_requests) in flight.
    type: list
    elements: raw
    default: []
  admin_keys:
    description: >-
      The keys that open each engine's own routes, at C(/services/NAME/), with full control over it. Empty leaves
      them closed. None may be a caller's key.
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  cors_origins:
    description: The web origins whose pages may call the router, as C(https://chat.example.com).
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  allow_open:
    description: With no key, allow listening beyond loopback, and answer to any host name and web page.
    type: bool
    default: false
  tls_certificate:
    description: >-
      Path on the host of a PEM certificate chain. With it, the port speaks HTTPS only. The guard takes up a renewed
      file within seconds.
    type: str
    default: ""
  tls_key:
    description: Path on the host of the certificate's PEM key, without a passphrase.
    type: str
    default: ""
  local_port:
    description: With TLS only, the plain port on 127.0.0.1 through which the host's own gates reach the router.
    type: int
    default: 8099
  max_body_mb:
    description: The largest request body, in MiB. A larger one gets 413.
    type: int
    default: 100
  max_requests:
    description: Inference requests in flight at once. Further ones get 429.
    type: int
    default: 1024
  max_large_requests:
    description: >-
      How many of those may have a body over 1 MiB. Each holds up to four times its size in memory until it ends.
    type: int
    default: 64
  max_requests_per_key:
    description: Inference requests in flight for a key that has no limit of its own; 0 sets no limit.
    type: int
    default: 0
  timeout:
    description: Seconds for which an engine may send nothing before the caller gets 504.
    type: int
    default: 3600
  hold_timeout:
    description: Seconds for which a caller of a held alias waits for its engine before it gets 503; 0 holds nobody.
    type: int
    default: 300
    version_added: 0.2.0
  max_held_requests:
    description: Callers that may be held at once, up to half of the requests in flight. Further ones get 503.
    type: int
    default: 256
    version_added: 0.2.0
  max_held_large_requests:
    description: How many of those may have a body of 1 MB or more, up to half of the large requests in flight.
    type: int
    default: 16
    version_added: 0.2.0
  metrics_port:
    description: The port for Prometheus; 0 leaves it closed. It asks for no key and serves metrics only.
    type: int
    default: 0
  metrics_listen:
    description: The IP address of the metrics port.
    type: str
    default: 127.0.0.1
  access_log:
    description: Log a line for each request to the journal, without keys or bodies.
    type: bool
    default: false
  nginx_repository:
    description: >-
      Where nginx and njs come from on Ubuntu 22.04 and RHEL 9, which do not package njs. nginx.org, a mirror of it, or
      empty to add no package source.
    type: str
    default: https://nginx.org
  nginx_key_fingerprint:
    description: The full fingerprint of the key of a mirror that signs for itself. Empty trusts only nginx.org's keys.
    type: str
    default: ""
    version_added: 0.2.0
  adopted_ports:
    description:
      - If O(port) is among these and in use, the router listens on O(local_port) until a change stops that server.
      - It is filled in from C(sglang_adopt).
    type: list
    elements: int
    default: []
    version_added: 0.2.0
  sources:
    description: The router's program and templates. The action plugin fills it in.
    type: dict
"""

EXAMPLES = r"""
- name: Open the router to the network, with TLS and a key
  hearth.sglang.router:
    listen: 0.0.0.0
    api_keys: ["{{ vault_chat_key }}"]
    tls_certificate: /etc/ssl/llm/fullchain.pem
    tls_key: /etc/ssl/llm/key.pem
"""

RETURN = r"""
changes:
  description: What was changed, or in check mode what would be.
  returned: success
  type: list
  elements: str
  sample: [update the API keys]
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils.agent.machine import roots
from ..module_utils.base.layout import Layout
from ..module_utils.base.modules import failing, options_of
from ..module_utils.provision.router.api import converge
from ..module_utils.provision.router.callers import public_words
from ..module_utils.provision.router.settings import Settings, parse


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **options_of(Settings),
            "api_keys": {"type": "list", "default": [], "elements": "raw", "no_log": True},
            "admin_keys": {"type": "list", "default": [], "elements": "str", "no_log": True},
            "cors_origins": {"type": "list", "default": [], "elements": "str"},
            "adopted_ports": {"type": "list", "default": [], "elements": "int"},
            "layout": {"type": "dict", "default": {}},
            "sources": {"type": "dict", "no_log": True},  # too long for the journal
        },
        supports_check_mode=True,
    )
    settings = dict(module.params)
    layout = Layout.from_dict(settings.pop("layout"))
    adopted_ports = settings.pop("adopted_ports")
    with failing(module, OSError):
        # Ansible would hide a name or a limit wherever its letters or digits appear in the result.
        parsed = parse(settings)
        module.no_log_values -= public_words(parsed.api_keys) - set(parsed.admin_keys)
        roots.claim(layout, module.check_mode)
        result = converge(layout, settings, module.check_mode, adopted_ports)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
