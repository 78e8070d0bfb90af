"""The benchmark scenarios. Each module lists its own in SCENARIOS."""
