"""Builds the project's Dockerfiles with buildah, on base images made here: no image registry is needed."""

import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.commands import announce, run
from harness.images import Image
from harness.layout import CACHE

BUILDAH = (
    "buildah",
    f"--root={CACHE / 'images'}",
    f"--runroot={CACHE / 'images-run'}",
    "--storage-driver=overlay",
)
STATIC_BUSYBOX = Path("/bin/busybox")
TRUST_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def build(image: Image) -> str:
    """Builds the image, reusing cached layers, and gives its full name."""
    name = f"docker.io/library/{image.name}"  # what the kubelet makes of the short name
    base = _base_image(image.base)
    options = ("--layers", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={base}", f"--tag={name}")
    run(*BUILDAH, "build", *options, *_host_trust(), image.context)
    return name


def export(image: Image, layout: Path) -> None:
    """Builds the image, and makes it the one image of an OCI layout."""
    name = build(image)
    (layout / "index.json").unlink(missing_ok=True)  # the blobs stay, and are not written again
    run(*BUILDAH, "push", "--disable-compression", name, f"oci:{layout}:{name}")


def _host_trust() -> list[str]:
    """Lets pip in a build trust what the host trusts, as it must behind a proxy."""
    bundle = ssl.get_default_verify_paths().cafile
    return [f"--volume={Path(bundle).resolve()}:{TRUST_BUNDLE}:ro"] if bundle else []


def _base_image(kind: str) -> str:
    name = f"localhost/base-{kind}:2"
    if run(*BUILDAH, "inspect", "--type=image", name, check=False).returncode != 0:
        announce(f"making a {kind} base image (once)")
        with tempfile.TemporaryDirectory(dir=CACHE) as directory:
            contents = ROOT_MAKERS[kind](Path(directory))
            container = run(*BUILDAH, "from", "scratch").stdout.strip()
            run(*BUILDAH, "add", container, contents, "/")
        run(*BUILDAH, "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
        run(*BUILDAH, "commit", "--rm", container, name)
    return name


def _python_root(directory: Path) -> Path:
    archive, pip_config = directory / "root.tar", directory / "pip.conf"
    pip_config.write_text(f"[global]\ncert = {TRUST_BUNDLE}\n")
    run(
        "mmdebstrap",
        "--variant=essential",
        "--include=python3,python3-venv,python-is-python3,ca-certificates,libstdc++6",
        *(f"--dpkgopt=path-exclude=/usr/share/{unused}/*" for unused in ("doc", "info", "locale", "man")),
        f"--customize-hook=upload {pip_config} /etc/pip.conf",
        "bookworm",
        archive,
    )
    return archive


def _busybox_root(directory: Path) -> Path:
    (directory / "tmp").mkdir()
    (directory / "tmp").chmod(0o1777)
    run("install", "-D", STATIC_BUSYBOX, directory / "bin" / "busybox")
    for applet in set(run(STATIC_BUSYBOX, "--list").stdout.split()) - {"busybox"}:
        (directory / "bin" / applet).symlink_to("busybox")
    return directory


ROOT_MAKERS: dict[str, Callable[[Path], Path]] = {"python": _python_root, "busybox": _busybox_root}
