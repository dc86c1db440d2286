"""Finds and mends what crashes and the plugin leave behind. Each kind of repair is a module."""

from .patrol import Patrol
from .survey import Finding, survey

__all__ = ["Finding", "Patrol", "survey"]
