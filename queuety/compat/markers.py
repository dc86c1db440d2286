"""Pieces of stored JSON that SQL searches for. Both languages write them with these very bytes."""

WAIT = '"_wait":{'
"""It is added to a state after `_steps`, which names every gate. So look for `HUMAN_WAIT` only behind it."""
HUMAN_WAIT = '"human_wait":"'

HOOKS = ('"_compensation_stack":[{', '"_on_cancel"', '"_on_deadline"')
"""A run whose state has none of these owes no hook when it ends."""

OTHER_RUNS = ("wait_for_workflows", "caps_above")
"""A run whose state has none of these has no step that waits for other runs, and is under no other's cap."""


def rate_limit(most: int, window: int) -> str:
    """In the payload of a job that was dispatched with this limit."""
    return f'"rate_limit":[{most},{window}]'


def action_of(machine_id: int) -> str:
    """The start of the payload of a machine's action job."""
    return f'{{"machine_id":{machine_id},'
