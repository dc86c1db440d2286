"""The `queuety` command: parse, call the library, print."""
