"""Libraries that tests load into the broker with LD_PRELOAD, and their controls."""
