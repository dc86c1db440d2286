"""Graph flows: the document, its expressions, the engine's rules, and the job that drives a run."""
