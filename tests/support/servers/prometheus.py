"""Prometheus's own checker, and the alert rules that the broker ships."""

import subprocess

from ..programs import REPO, find_program

RULES = REPO / "share/alerts.yml"


def promtool(*arguments, **options):
    result = subprocess.run([find_program("promtool"), *arguments], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert result.returncode == 0, result.stdout
