"""The pages' YAML is accepted by the API server, and their blocks that are marked `run` do as they say."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from harness.layout import REPOSITORY
from servicepool.api.names import GROUP
from tests.docs.pages import PAGES

CALCULATOR = yaml.safe_load((REPOSITORY / "examples/calculator/pool.yaml").read_text())
MAKE_THEIR_OWN_POOL = ("README.md", "docs/tutorial.md")
READERS = {"python": "python -", "yaml": "kubectl apply -f -"}
END_OF_BLOCK = "--- end of block ---"


def whole(document):
    """A lone `spec` is a part of a pool."""
    if isinstance(document, dict) and list(document) == ["spec"]:
        return CALCULATOR | {"spec": CALCULATOR["spec"] | document["spec"]}
    return document


def test_the_api_server_accepts_all_yaml(space):
    groups = {version.rpartition("/")[0] for version in space.kubectl("api-versions").stdout.split()}
    sources = {block.place: block.text for page in PAGES for block in page.blocks("yaml")}
    sources |= {str(path): path.read_text() for path in REPOSITORY.glob("examples/*/*.yaml")}
    tried, refused = 0, {}
    for place, text in sources.items():
        for document in map(whole, yaml.safe_load_all(text)):
            if not isinstance(document, dict) or "kind" not in document:
                continue
            group = document["apiVersion"].rpartition("/")[0]
            if group in groups or GROUP.partition(".")[0] in group:
                document["metadata"].pop("namespace", None)
                options = ("--dry-run=server", "--validate=strict", "-f", "-")
                result = space.kubectl("apply", *options, stdin=yaml.safe_dump(document), check=False)
                tried += 1
                if result.returncode:
                    refused[place] = result.stderr
    assert tried and not refused


def as_shell(block):
    if block.language == "sh":
        return block.text
    return f"{READERS[block.language]} <<<{shlex.quote(block.text)}\n"


def pattern(shown):
    """`...` stands for anything, and any space for any other."""
    return ".*?".join(r"\s+".join(map(re.escape, part.split())) for part in shown.split("..."))


def reader_of(space, directory):
    """The environment of someone in a checkout, whose kubeconfig names this namespace."""
    (directory / "examples").symlink_to(REPOSITORY / "examples")
    config = yaml.safe_load(space.cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
    config["contexts"][0]["context"]["namespace"] = space.name
    (directory / "kubeconfig").write_text(yaml.safe_dump(config))
    environment = space.cluster.env()
    path = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    return environment | {"KUBECONFIG": str(directory / "kubeconfig"), "PATH": path}


def run(script, directory, environment):
    """Its exit code and output. What it leaves running in the background is ended."""
    with (directory / "output").open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        command = ["bash", "-euo", "pipefail", "-c", script]
        shell = subprocess.Popen(command, cwd=directory, env=environment, start_new_session=True, **streams)
        try:
            with suppress(subprocess.TimeoutExpired):
                shell.wait(400)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    return shell.wait(), (directory / "output").read_text()


@pytest.mark.parametrize("page", [p for p in PAGES if any(b.mark == "run" for b in p.blocks())], ids=str)
def test_a_page_runs_as_it_says(page, space, tmp_path):
    blocks = [block for block in page.blocks() if block.mark in ("run", "output")]
    script = "".join(f"{as_shell(block)}echo {END_OF_BLOCK}\n" for block in blocks if block.mark == "run")
    if str(page) not in MAKE_THEIR_OWN_POOL:
        space.pool("calculator", idle=2, **CALCULATOR["spec"])
    code, output = run(script, tmp_path, reader_of(space, tmp_path))
    assert code == 0, output
    outputs, printed = iter(output.split(END_OF_BLOCK)), ""
    for block in blocks:
        if block.mark == "run":
            printed = next(outputs)
        else:
            assert re.search(pattern(block.text), printed, re.DOTALL), f"{block.place} is not in:\n{printed}"
