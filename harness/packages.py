"""Installs the programs that a cluster needs."""

import asyncio
import hashlib
import os
import shutil
from pathlib import Path

import httpx

from harness.commands import HarnessError, announce, run
from harness.layout import CACHE


def conda_bin(name: str) -> Path:
    return CACHE / "tools" / name / "bin"


def install_from_conda_forge(name: str, specs: list[str]) -> None:
    """Makes `conda_bin(name)` hold the programs of these packages."""
    prefix = conda_bin(name).parent
    receipt = prefix / "installed.txt"
    wanted = " ".join(specs)
    if receipt.exists() and receipt.read_text() == wanted:
        return
    announce(f"installing {wanted} from conda-forge into {prefix}")
    asyncio.run(_solve_and_install(specs, prefix))
    receipt.write_text(wanted)


async def _solve_and_install(specs: list[str], prefix: Path) -> None:
    import rattler  # late: most runs install nothing

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "conda" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "conda" / "packages", show_progress=False)


def install_from_release(program: Path, url: str, checksum_url: str) -> None:
    """Downloads a program, unless it is there, and checks it against its published SHA-256."""
    if program.exists():
        return
    announce(f"downloading {url}")
    try:
        with httpx.Client(follow_redirects=True, timeout=60) as http:
            content = http.get(url).raise_for_status().content
            checksum = http.get(checksum_url).raise_for_status().text
    except httpx.HTTPError as error:
        raise HarnessError(f"cannot download {url}: {error}\nYou can put it at {program} yourself.") from None
    if hashlib.sha256(content).hexdigest() not in checksum:
        raise HarnessError(f"{url} does not match {checksum_url}")
    program.parent.mkdir(parents=True, exist_ok=True)
    partial = program.with_suffix(".partial")
    partial.write_bytes(content)
    partial.chmod(0o755)
    partial.rename(program)


def install_from_apt(packages_by_program: dict[str, str]) -> None:
    """Installs the packages of the programs that are missing."""
    missing = [package for program, package in packages_by_program.items() if not shutil.which(program)]
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise HarnessError(f"start Docker, or install what Debian calls {', '.join(missing)}")
    announce(f"installing {' '.join(missing)} with apt")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "update", env=env)
    run("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=env)
