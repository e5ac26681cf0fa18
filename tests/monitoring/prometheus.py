"""Installs and runs Prometheus and promtool."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.commands import HarnessError, announce, run
from harness.layout import CACHE, REPOSITORY
from harness.packages import conda_bin, install_from_conda_forge

MONITORING = REPOSITORY / "monitoring"
_PROMTOOL = CACHE / "tools" / "promtool"


def server():
    """Debian's is built without the discovery of pods."""
    install_from_conda_forge("prometheus", ["prometheus>=2.34"])
    return conda_bin("prometheus") / "prometheus"


def promtool(*arguments, stdin=None):
    program = shutil.which("promtool") or _PROMTOOL
    if not Path(program).exists():
        _unpack_promtool()
    run(program, *arguments, stdin=stdin)


def _unpack_promtool():
    """conda-forge's Prometheus comes without it, and to install Debian's would start a server."""
    if not shutil.which("apt-get"):
        raise HarnessError("install Prometheus, so that promtool is on the PATH")
    announce(f"unpacking Debian's promtool as {_PROMTOOL}")
    _PROMTOOL.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=_PROMTOOL.parent) as folder:
        lists = Path(folder, "lists")
        (lists / "partial").mkdir(parents=True)
        private = ("-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={folder}")  # so it needs no root
        run("apt-get", *private, "update")
        # Later releases give promtool a package of its own.
        packages = {"prometheus", "promtool"} & set(
            run("apt-cache", *private, "pkgnames", "prom").stdout.split()
        )
        subprocess.run(["apt-get", *private, "download", *packages], cwd=folder, check=True)
        for archive in Path(folder).glob("*.deb"):
            run("dpkg-deb", "--extract", archive, folder)
        Path(folder, "usr/bin/promtool").rename(_PROMTOOL)
