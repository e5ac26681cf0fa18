"""The images that the harness builds, and how it tells that one is stale."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.layout import REPOSITORY

BUSYBOX = "servicepool-busybox:1"


@dataclass(frozen=True)
class Image:
    name: str
    context: Path
    base: Literal["python", "busybox"] = "python"
    inputs: tuple[str, ...] = ("Dockerfile", "*.py", "*.wsdl")

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(path for pattern in self.inputs for path in self.context.glob(pattern)):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(bytes(path.relative_to(self.context)) + b"\0" + path.read_bytes() + b"\0")
        return digest.hexdigest()


BUSYBOX_IMAGE = Image(BUSYBOX, REPOSITORY / "harness" / "busybox", base="busybox")
OPERATOR_IMAGE = Image(
    "servicepool:dev", REPOSITORY, inputs=("Dockerfile", "pyproject.toml", "operator/**/*")
)
IMAGES = (
    BUSYBOX_IMAGE,
    Image("calculator:1", REPOSITORY / "examples" / "calculator"),
    Image("sandbox:1", REPOSITORY / "examples" / "sandbox"),
    OPERATOR_IMAGE,
)
# Large, so built only for those who ask.
ON_DEMAND = {
    "jupyter": Image(
        "jupyter-kernel:1", REPOSITORY / "examples" / "jupyter", inputs=("Dockerfile", "server.py")
    ),
    "dask": Image("dask-member:1", REPOSITORY / "examples" / "dask", inputs=("Dockerfile", "member.py")),
    "workflow": Image(
        "snakemake-runner:1",
        REPOSITORY / "plugins" / "snakemake",
        inputs=("Dockerfile", "pyproject.toml", "src/**/*"),
    ),
    "value-at-risk": Image(
        "value-at-risk:1",
        REPOSITORY / "examples" / "value-at-risk",
        inputs=("Dockerfile", "market.py", "member.py", "pricing.py", "service.py"),
    ),
}
