"""The runner as a process of its own, on loopback."""

import json
import subprocess
import sys
from dataclasses import asdict

import httpx
import psutil
import pytest

from snakemake_executor_plugin_servicepool.protocol import DIGEST_PARAMETER, KEY_HEADER, Order, digest
from tests.e2e.support.kube import eventually


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("runner"))
    module = "snakemake_executor_plugin_servicepool.runner"
    command = [sys.executable, "-m", module, "--host=127.0.0.1", "--port=0"]
    environment = {"HOME": home, "TMPDIR": home, "PATH": "/usr/bin:/bin"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as started:
        started.url = f"http://127.0.0.1:{started.stdout.readline().split()[-1]}"
        yield started
        started.terminate()


@pytest.fixture
def runner(process):
    with httpx.Client(base_url=process.url, timeout=60, trust_env=False) as client:
        yield client
        assert reset(client) == 200


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the runner runs only in Linux containers")


def lease(runner, key="key", lease_id="first"):
    body = {"lease": {"id": lease_id}, "parameters": {DIGEST_PARAMETER: digest(key)} if key else {}}
    return runner.post("/lease", json=body).status_code


def reset(runner, lease_id="first"):
    return runner.post("/reset", json={"lease": {"id": lease_id}}).status_code


def job(directory, script, key="key", **more):
    (directory / "Snakefile").write_text(f"rule step:\n    shell: {script!r}\n")
    order = Order(["--cores=1"], targets=[("step", {})], **{"directory": str(directory)} | more)
    return {"method": "POST", "url": "/jobs", "json": asdict(order), "headers": {KEY_HEADER: key}}


def outcome(response):
    frames = [json.loads(line) for line in response.raise_for_status().text.splitlines()]
    return frames[-1]["exit"], "".join(frame.get("output", "") for frame in frames)


def started_process(directory):
    return psutil.Process(int(eventually(lambda: "".join(f.read_text() for f in directory.glob("pid")))))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_only_the_key_of_the_current_lease_runs_a_job(runner, tmp_path):
    def refused(key):
        return runner.request(**job(tmp_path, "touch ran", key)).status_code == 403

    assert refused("key") and refused("")
    assert lease(runner) == lease(runner) == 200
    assert refused("other") and refused("") and refused(digest("key"))
    assert lease(runner, "other") == lease(runner, "other", "second") == reset(runner, "second") == 409
    assert refused("other") and not (tmp_path / "ran").exists()
    assert not refused("key") and (tmp_path / "ran").exists()
    assert reset(runner) == 200 and refused("key")
    assert lease(runner, None) == 200 and refused("") and refused("key")


@pytest.mark.parametrize(
    ("path", "body"),
    [("/lease", b"["), ("/lease", b"{}"), ("/other", b"{}"), ("/jobs", b"[]"), ("/jobs", b'{"x": 1}')],
)
def test_a_malformed_call_is_refused(runner, path, body):
    lease(runner)
    assert runner.post(path, content=body, headers={KEY_HEADER: "key"}).status_code == 400


def test_output_of_any_size_and_encoding_comes_back(runner, tmp_path):
    lease(runner)
    script = r"printf 'caf\303\251 \377\n' >&2; head -c 3000000 /dev/zero | tr '\0' '~'"
    code, output = outcome(runner.request(**job(tmp_path, script)))
    assert code == 0 and "café \\xff\n" in output and output.count("~") == 3_000_000


def test_a_job_that_kills_its_group_spares_the_runner(runner, tmp_path):
    lease(runner)
    assert outcome(runner.request(**job(tmp_path, "kill -9 0")))[0] == -9
    assert outcome(runner.request(**job(tmp_path, "true")))[0] == 0


def test_a_precommand_exports_variables_or_stops_the_job(runner, tmp_path):
    lease(runner)
    request = job(tmp_path, 'echo "<$A $B>"', environment={"A": "$(a)"}, precommand="export B=$A!")
    assert "<$(a) $(a)!>" in outcome(runner.request(**request))[1]
    assert outcome(runner.request(**job(tmp_path, "echo ran", precommand="(exit 4)"))) == (4, "")


def test_a_volume_that_is_not_mounted_is_named(runner, tmp_path):
    lease(runner)
    request = job(tmp_path, "true")
    request["json"]["directory"] = str(tmp_path / "absent")
    code, output = outcome(runner.request(**request))
    assert code == 1 and f"cannot write to {tmp_path}/absent" in output


@pytest.mark.parametrize("end", ["job ends", "holder goes", "reset"])
def test_no_process_outlives_its_job(runner, tmp_path, end):
    lease(runner)
    script = "(setsid sleep 600 & echo $! >pid); until [ -e done ]; do sleep 0.05; done"
    with runner.stream(**job(tmp_path, script)) as response:
        detached = started_process(tmp_path)
        if end == "job ends":
            (tmp_path / "done").touch()
            response.read()
            assert outcome(response)[0] == 0 and is_gone(detached)
        elif end == "reset":
            assert reset(runner) == 200 and is_gone(detached)
    eventually(lambda: is_gone(detached))
