"""Gives each worker cgroups of its own below the caller's, so the caller's limits cover every pod."""

from contextlib import suppress
from pathlib import Path

from harness.commands import wait_for
from harness.layout import STATE

ROOT = Path("/sys/fs/cgroup")
RECORD = STATE / "cgroups"  # a later run may live in other cgroups, and could not work these paths out


def hierarchies() -> dict[str, str]:
    """Maps each v1 hierarchy, such as `cpu,cpuacct` or `name=systemd`, to this process's group in it."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {controllers: group for _, controllers, group in lines if controllers}


def mount_point(controllers: str) -> Path:
    return ROOT / controllers.removeprefix("name=")


def create(name: str) -> list[Path]:
    groups = [mount_point(controllers) / own.lstrip("/") / name for controllers, own in hierarchies().items()]
    with RECORD.open("a") as record:
        record.writelines(f"{group}\n" for group in groups)
    for group in groups:
        group.mkdir(exist_ok=True)
        # A new cpuset is empty, and takes no process until it has processors and memory.
        for setting in (group / "cpuset.cpus", group / "cpuset.mems"):
            if setting.exists():
                setting.write_text((group.parent / setting.name).read_text())
    return groups


def remove(name: str = "") -> None:
    """Those that were created with this name; by default, all."""
    if RECORD.exists():
        groups = [Path(line) for line in RECORD.read_text().splitlines() if line.endswith(name)]
        wait_for("the workers' cgroups to empty", lambda: all(map(_try_remove, groups)))


def _try_remove(group: Path) -> bool:
    with suppress(OSError):  # busy until the last process in it has been reaped
        for child in group.iterdir():
            if child.is_dir():
                _try_remove(child)
        group.rmdir()
    return not group.exists()
