"""The rules for jobs: dispatching them, and what each way that an attempt can end leads to."""
