"""Helpers that the tests of one feature share."""
