"""What the rest of the collection may use of the evidence."""

from __future__ import annotations

from ...model.attempt import Attempt
from .page import fleet_report
from .public import public
from .store import latest, write
from .table import table

__all__ = ["Attempt", "fleet_report", "latest", "public", "table", "write"]
