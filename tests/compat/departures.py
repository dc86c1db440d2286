"""The actions at which we do something else than the plugin did. Each is a row in docs/compatibility.md.

A rule recognises a shape in a recorded action, and returns a check of our own result, which gets the
outcome and our tables before and after. The replay then goes on from the rows that the plugin left.
"""

from tests.compat import job_departures, workflow_departures

DEPARTURES = {rule.__name__.replace("_", "-"): rule for rule in (*job_departures.RULES, *workflow_departures.RULES)}


def find_departure(turn):
    """The name and the check of the first rule that recognises this action, or two Nones."""
    checks = ((name, rule(turn)) for name, rule in DEPARTURES.items())
    return next(((name, check) for name, check in checks if check), (None, None))
