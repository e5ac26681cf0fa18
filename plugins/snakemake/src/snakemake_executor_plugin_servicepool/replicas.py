"""Tells the planner at which sites a job's inputs are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from snakemake_interface_common.exceptions import WorkflowError

from snakemake_executor_plugin_servicepool.record import Record, canonical

if TYPE_CHECKING:
    from snakemake.io import _IOFile

MAX_INPUTS, MAX_REPLICAS = 64, 32  # in one request for a lease, and of each input


def name_of(file: _IOFile) -> str:
    """Its path, or its query in the storage without any secrets."""
    return str(file.storage_object.print_query if file.is_storage else file)


def read_declared(path: Path) -> dict[str, list[str]]:
    try:
        with path.open("rb") as file:
            declared = yaml.load(file, yaml.BaseLoader)  # a site may be named `no` or `1`
    except (OSError, yaml.YAMLError) as error:
        raise WorkflowError(f"--servicepool-replicas: cannot read {path}: {error}") from None
    if not isinstance(declared, dict) or not all(
        isinstance(patterns, list) and all(isinstance(pattern, str) for pattern in patterns)
        for patterns in declared.values()
    ):
        example = 'paris: ["raw/*.csv"]'
        raise WorkflowError(f"--servicepool-replicas: {path} must give each site a list, as in {example}")
    return {site: [canonical(pattern) for pattern in patterns] for site, patterns in declared.items()}


def barren(declared: dict[str, list[str]]) -> list[str]:
    """The local patterns whose directory does not exist, which suggests a slip."""
    patterns = {pattern for patterns in declared.values() for pattern in patterns if "://" not in pattern}
    return sorted(p for p in patterns if not Path(re.sub(r"[*?[].*", "_", p)).parent.is_dir())


def holders(declared: dict[str, list[str]], name: str) -> set[str]:
    """The sites with a pattern for the file, or for a directory that it is in."""
    name = canonical(name)
    return {
        site
        for site, patterns in declared.items()
        if any(fnmatchcase(name, p) or fnmatchcase(name, f"{p.rstrip('/')}/*") for p in patterns)
    }


class Replicas:
    def __init__(self, record: Record, declared: dict[str, list[str]]) -> None:
        self._record, self._declared = record, declared

    async def locate(self, files: Iterable[_IOFile]) -> list[dict[str, Any]]:
        """The request's `inputs`. A file that no site is known to hold favours none, and is left out."""
        sizes: Counter[frozenset[str]] = Counter()
        for file in set(files):
            name = name_of(file)
            sites = holders(self._declared, name)
            if (sites or self._record.sites(name)) and await file.exists():
                sites |= self._record.sites(name, (await file.mtime()).local_or_storage())
                if sites:
                    sizes[frozenset(sites)] += await file.size()
        return [
            {"size": size, "sites": sorted(sites)[:MAX_REPLICAS]}
            for sites, size in sizes.most_common(MAX_INPUTS)
            if size
        ]
