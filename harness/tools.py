"""The programs that check and render what is installed."""

from pathlib import Path

from harness.packages import conda_bin, install_from_conda_forge

PROGRAMS = ("helm", "actionlint")
_PACKAGES = ["kubernetes-helm=4.2", "actionlint=1.7", "shellcheck"]


def program(name: str) -> Path:
    install_from_conda_forge("packaging", _PACKAGES)
    return conda_bin("packaging") / name
