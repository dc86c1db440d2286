"""Finds and mends what crashes and the plugin leave behind. Each kind of repair is a module."""

from .patrol import ROUNDS_PER_GRACE, Patrol
from .survey import Finding, survey

__all__ = ["ROUNDS_PER_GRACE", "Finding", "Patrol", "survey"]
