"""The broker, and the servers that tests run beside it."""
