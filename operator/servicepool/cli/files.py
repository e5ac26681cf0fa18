"""The files that commands read and write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
_PICTURES = (".png", ".svg", ".pdf")


def output_file(text: str) -> Path:
    """Checked first, so that a long run does not end in a path that cannot be written."""
    path = Path(text)
    if path.is_dir():
        raise click.BadParameter(f"{path} is a directory")
    if not path.parent.is_dir():
        raise click.BadParameter(f"there is no directory {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise click.BadParameter(f"you may not write {path}")
    return path


def picture_file(text: str) -> Path:
    if Path(text).suffix.lower() not in _PICTURES:
        raise click.BadParameter(f"must end in one of {', '.join(_PICTURES)}")
    return output_file(text)


def keep_apart(source: Path, *outputs: Path | None) -> None:
    if any(path and path.exists() and path.samefile(source) for path in outputs):
        raise click.UsageError(f"the output would overwrite the input, {source}")


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"cannot write the result: {error}") from None
