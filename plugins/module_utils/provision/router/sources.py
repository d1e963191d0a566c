"""The router's program and the templates of its configuration, in files/.

The scripts keep to what njs 0.7.9 (Debian 12) understands: no `for...of`, destructuring or default arguments.
Any edit of these files, even of a comment, reloads routers at their upgrade.
"""

from __future__ import annotations

from pathlib import Path

PROGRAM = "3"  # raise it with a safety fix: status.yml warns of a router that runs another
SCRIPTS = (
    "router.js",
    "balancer.js",
    "body.js",
    "callers.js",
    "conversation.js",
    "counts.js",
    "errors.js",
    "health.js",
    "hold.js",
    "metrics.js",
    "state.js",
    "listen.py",
)
TEMPLATES = (
    "nginx.conf",
    "callers.conf",
    "cors.conf",
    "hold.conf",
    "hold-caller.conf",
    "hosts.conf",
    "hosts-caller.conf",
    "metrics.conf",
    "services.conf",
)
NAMES = (*SCRIPTS, *TEMPLATES)


def read_sources() -> dict[str, str]:
    """Ansible ships only Python to a host, so the controller reads these and sends them among the settings."""
    return {name: (Path(__file__).with_name("files") / name).read_text(encoding="utf-8") for name in NAMES}
