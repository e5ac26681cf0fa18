"""The package as a user installs it: outside the checkout, and without the operator's extra."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.layout import REPOSITORY
from tests.e2e.support.holder import holder, home

__all__ = ["holder", "home"]

BIN = Path(sys.executable).parent
PROGRAM = """
from servicepool import Client

with Client() as client, client.lease("calculator") as lease:
    print(lease.http.post("/add", json={"value": 3}).json()["value"])
"""


def call(*command, cwd, check=True, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def project(request, tmp_path_factory):
    """A user's directory, with the package in its .venv. From git it gets the last commit."""
    directory = tmp_path_factory.mktemp(request.param)
    source = f"git+{REPOSITORY.as_uri()}@{call('git', 'rev-parse', 'HEAD', cwd=REPOSITORY).strip()}"
    if request.param == "wheel":
        call(BIN / "uv", "build", "--out-dir=dist", REPOSITORY, cwd=directory)  # by way of the sdist
        [source] = directory.glob("dist/*.whl")
    call(BIN / "uv", "venv", f"--python={sys.executable}", cwd=directory)
    call(BIN / "uv", "pip", "install", "--python=.venv", source, cwd=directory)
    return directory


def test_its_library_and_its_command_each_lease_an_instance(project, holder, home):
    assert call(".venv/bin/python", "-c", PROGRAM, cwd=project, **holder.variables) == "3\n"
    command = (".venv/bin/servicepool", "run", "calculator", "--", "printenv", "SERVICEPOOL_INSTANCE")
    instance = call(*command, cwd=project, KUBECONFIG=holder.variables["KUBECONFIG"]).strip()
    assert instance in home.instances("calculator")


def test_it_brings_neither_kopf_nor_numpy(project):
    listed = call(BIN / "uv", "pip", "freeze", "--python=.venv", cwd=project)
    installed = {line.replace("==", " ").split()[0] for line in listed.splitlines()}
    assert {"servicepool", "httpx"} <= installed and not installed & {"kopf", "numpy"}


@pytest.mark.parametrize("project", ["wheel"], indirect=True)
def test_a_type_checker_accepts_its_use_and_finds_a_misuse(project):
    (project / "program.py").write_text(PROGRAM + "    lease.expires_at.upper()\n")
    options = ("--strict", "--python-executable=.venv/bin/python", "--no-error-summary")
    [finding] = call(BIN / "mypy", *options, "program.py", cwd=project, check=False).splitlines()
    assert '"float" has no attribute "upper"' in finding
