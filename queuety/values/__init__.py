"""Plain values that every layer shares: rows, JSON, the clock, settings and errors."""
