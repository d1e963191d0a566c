"""What the rest of the collection may use of the router."""

from __future__ import annotations

from .access import local_target, needs_key, public_url
from .converge import converge, is_converged, planned
from .example import curl_over_tls
from .keys import set_keys
from .lending import lend_port, lent_port, take_port
from .metrics import write_metrics
from .outdated import outdated
from .places import UNIT
from .preview import preview
from .service import ensure_running
from .settings import listeners
from .table import current, switch

__all__ = [
    "UNIT",
    "converge",
    "curl_over_tls",
    "current",
    "ensure_running",
    "is_converged",
    "lend_port",
    "lent_port",
    "listeners",
    "local_target",
    "needs_key",
    "outdated",
    "planned",
    "preview",
    "public_url",
    "set_keys",
    "switch",
    "take_port",
    "write_metrics",
]
