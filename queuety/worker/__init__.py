"""Claims jobs, runs them and records the results. It knows no kind of job from another."""
