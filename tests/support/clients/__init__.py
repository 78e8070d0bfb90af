"""Clients of the broker, which share no code with it."""
