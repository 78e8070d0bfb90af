"""Checks that the broker refuses a publish or a configuration."""

import pytest

from ..clients.admin import AdminError


def refusal(broker, topic, data, **fields):
    """The error code of a publish that must fail."""
    with pytest.raises(AdminError) as failure:
        broker.publish(topic, data, **fields)
    return failure.value.code


def assert_check_fails(broker, *parts):
    """`--check` must refuse the configuration, with a message that has all of these."""
    result = broker.run("--check")
    assert result.returncode == 1 and all(part in result.stderr for part in parts), result.stderr
