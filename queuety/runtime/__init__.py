"""What all rules share: the handlers of a process, transactions as units of changes, and follow-up tasks."""
