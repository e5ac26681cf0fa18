"""The real Prometheus and promtool, and the files that they are given."""

import subprocess

from harness.layout import REPOSITORY
from harness.packages import conda_bin, install_from_conda_forge

MONITORING = REPOSITORY / "monitoring"


def program(name):
    install_from_conda_forge("prometheus", ["prometheus=3"])
    return conda_bin("prometheus") / name


def promtool(*arguments, stdin=None):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
