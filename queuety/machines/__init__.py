"""State machines: named states, moved between by events, with guards and entry actions."""
