"""`snakemake --executor servicepool`, as its users run it."""

import json
import secrets
import shutil
import signal
import subprocess
import sys
import textwrap
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
from snakemake.common import tests as suite
from snakemake.settings.types import RemoteExecutionSettings

from examples.workflow import prepare
from harness.images import ON_DEMAND, Image
from harness.layout import REPOSITORY, SHARED
from harness.outsider import outsider
from servicepool import Client
from servicepool.api import kinds
from snakemake_executor_plugin_servicepool import ExecutorSettings
from tests.e2e.support.kube import Space, eventually

BIN = Path(sys.executable).parent
RUNNER = ON_DEMAND["workflow"]
WITH_S3 = Image(
    "snakemake-s3:1",
    REPOSITORY / "tests" / "e2e" / "s3",
    inputs=("Dockerfile", *(f"../../../plugins/snakemake/{pattern}" for pattern in RUNNER.inputs)),
)


class Stage:
    """The example's pool, with each worker as a site of one seat."""

    def __init__(self, holder):
        self.holder, self.space = holder, Space(holder.cluster, holder.namespace)
        self.sites = dict(zip("abc", holder.cluster.workers, strict=True))
        self.label = self.seats = f"test.servicepool.io/{self.space}"

    def mark_nodes(self, present):
        for site, node in self.sites.items():
            seats = {self.seats: "1" if present else None}
            self.space.patch(
                kinds.NODE, node, {"metadata": {"labels": {self.label: site if present else None}}}
            )
            self.space.patch(
                kinds.NODE, node, {"status": {"capacity": seats, "allocatable": seats}}, "status"
            )

    def start_pool(self):
        spec = prepare.pool_for([prepare.Site(site, 1, 1) for site in self.sites])["spec"]
        spec["placement"]["siteLabel"] = self.label
        spec["template"]["spec"]["containers"][0]["resources"]["limits"] = {self.seats: "1"}
        self.space.create(kinds.POOL, "snakemake", spec)

    def environment(self, through_gateway=False):
        variables = self.holder.variables
        return self.holder.cluster.env() | (
            variables if through_gateway else {"KUBECONFIG": variables["KUBECONFIG"]}
        )

    def held(self):
        return [*self.space.list(kinds.CLAIM), *self.space.instances("snakemake", "Leased")]


@pytest.fixture(scope="module")
def stage(cluster):
    SHARED.mkdir(exist_ok=True)
    cluster.load_images(RUNNER)
    with outsider(cluster) as holder:
        made = Stage(holder)
        try:
            made.mark_nodes(True)
            made.start_pool()
            yield made
        finally:
            made.space.delete(kinds.POOL, "snakemake")
            made.mark_nodes(False)
            made.space.http.close()


@pytest.fixture
def shared(stage):
    directory = SHARED / f"test {secrets.token_hex(4)}"
    directory.mkdir()
    yield directory
    shutil.rmtree(directory, ignore_errors=True)


class Workflow:
    def __init__(self, stage, directory):
        self.stage, self.directory = stage, directory

    def __truediv__(self, name):
        return self.directory / name

    def write(self, rules):
        (self / "Snakefile").write_text(textwrap.dedent(rules))

    @contextmanager
    def started(self, *arguments, through_gateway=False):
        command = [BIN / "snakemake", "--executor=servicepool", "--jobs=9", "--scheduler=greedy", *arguments]
        with (
            (self / "console").open("w") as console,
            subprocess.Popen(
                command,
                cwd=self.directory,
                env=self.stage.environment(through_gateway) | {"NOTE": 'it\'s "$HOME"'},
                stdout=console,
                stderr=console,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, code=0, **options):
        with self.started(*arguments, **options) as process:
            return self.finish(process, code)

    def finish(self, process, code=0):
        assert process.wait(180) == code, (self / "console").read_text()
        return (self / "console").read_text()

    def record(self):
        shown = subprocess.check_output([BIN / "snakemake-servicepool"], cwd=self.directory, text=True)
        return {entry["file"]: entry for entry in map(json.loads, shown.splitlines())}

    def logs(self):
        return "".join(log.read_text() for log in self.directory.glob(".snakemake/servicepool/logs/*/*"))


@pytest.fixture
def workflow(stage, shared):
    stage.space.until_pool("snakemake", idle=3)
    return Workflow(stage, shared)


def test_jobs_follow_their_data_and_leave_their_provenance_and_are_not_derived_again(stage, workflow):
    workflow.write("""
        rule all:
            input: expand("{site}.second", site=list("abc"))
        rule first:
            input: "{site}.raw"
            output: "{site}.first"
            resources: servicepool_work=10
            shell: "cp {input} {output}"
        rule second:
            input: "{site}.first"
            output: "{site}.second"
            resources: servicepool_work=10
            shell: "echo $SERVICEPOOL_SITE $SERVICEPOOL_NODE $SERVICEPOOL_INSTANCE >{output}"
    """)
    for site in stage.sites:
        (workflow / f"{site}.raw").write_bytes(bytes(20_000_000))  # 100 s between sites
    (workflow / "replicas.yaml").write_text("{a: ['a.r*'], b: [b.raw], c: [c.raw]}")
    workflow.run("--servicepool-replicas=replicas.yaml")

    record = workflow.record()
    assert len({entry["lease"] for entry in record.values()}) == 6
    for site, node in stage.sites.items():
        for file in (f"{site}.first", f"{site}.second"):
            origin = {"site": site, "node": node, "image": RUNNER.name, "lease": record[file]["lease"]}
            assert record[file].items() >= (origin | {"heldAt": [site]}).items()
            metadata = workflow / ".snakemake" / "metadata" / urlsafe_b64encode(file.encode()).decode()
            assert json.loads(json.loads(metadata.read_text())["external_jobid"]) == origin
        *place, instance = (workflow / f"{site}.second").read_text().split()
        assert place == [site, node] and record[f"{site}.second"]["lease"].startswith(instance)

    assert "Nothing to be done" in workflow.run("--servicepool-replicas=replicas.yaml")
    assert workflow.record() == record

    (workflow / "c.second").unlink()  # a later run knows from the record alone where c.first is
    workflow.run()
    again = workflow.record()
    assert [file for file in record if again[file] != record[file]] == ["c.second"]
    assert again["c.second"]["site"] == "c"
    eventually(lambda: not stage.held())


def test_logs_and_exit_codes_come_back_and_one_failure_stops_no_other_job(workflow):
    workflow.write("""
        rule all:
            input: "fails", "killed", "elsewhere", "too-long", "bad-work", "no-class", "works"
        rule fails:
            output: "fails"
            shell: "touch {output}; echo to-std''out; echo to-std''err >&2; exit 42"
        rule killed:
            output: "killed"
            shell: "kill -9 0"
        rule elsewhere:
            output: "elsewhere"
            resources: servicepool_pool="absent"
            shell: "touch {output}"
        rule too_long:
            output: "too-long"
            resources: runtime="9d"
            shell: "touch {output}"
        rule bad_work:
            output: "bad-work"
            resources: servicepool_work="much"
            shell: "touch {output}"
        rule no_class:
            output: "no-class"
            resources: servicepool_class="platinum"
            shell: "touch {output}"
        rule works:
            output: "works"
            log: "works.log"
            shell: "echo all is we''ll; echo noted >{log}; touch {output}"
    """)
    console = workflow.run("--keep-going", code=1, through_gateway=True)
    for news in (
        "exit code 42",
        "to-stdout",
        "to-stderr",
        "killed by signal 9",
        "No lease from the pool absent",
    ):
        assert news in console
    assert "platinum" in console.split("No lease from the pool snakemake", 1)[1]
    assert console.count("No lease from the pool snakemake") == 2
    assert "servicepool_work must be a number from 0 up, not 'much'" in console
    assert "all is well" in workflow.logs() and (workflow / "works.log").read_text() == "noted\n"
    assert list(workflow.record()) == ["works"] and not (workflow / "fails").exists()


def test_a_jobs_text_stays_text(workflow):
    names = ["it's $(touch hit)", 'a,b="c" `touch hit`;', "--version \\n 'é\""]
    workflow.write(f"""
        rule all:
            input: [name + ".out" for name in {names!r}]
        rule copy:
            input: "{{name}}.in"
            output: "{{name}}.out"
            run:
                Path(output[0]).write_text(wildcards.name + config["note"] + os.environ["NOTE"])
    """)
    for name in names:
        (workflow / f"{name}.in").touch()
    workflow.run("--envvars", "NOTE", "--config", f"note={names[0]}")
    for name in names:
        assert (workflow / f"{name}.out").read_text() == name + names[0] + 'it\'s "$HOME"'
    assert not (workflow / "hit").exists()


HELD_UP = """
    rule all:
        input: expand("{n}.out", n=range(config["jobs"]))
    rule held_up:
        output: "{n}.out"
        resources: runtime="7m", servicepool_work=1234
        shell: "echo half >{output}; echo under wa''y; echo $SERVICEPOOL_INSTANCE >$SERVICEPOOL_SITE.at; "
               "until [ -e go ]; do sleep 0.1; done; echo whole >>{output}"
"""


def test_an_interrupt_releases_leases_and_withdraws_requests(stage, workflow):
    workflow.write(HELD_UP)
    with workflow.started("--config", "jobs=5") as process:
        eventually(lambda: workflow.logs().count("under way") == 3)  # logs come while jobs run
        claims = eventually(lambda: len(found := stage.space.list(kinds.CLAIM)) == 5 and found)
        assert {(claim["spec"]["duration"], claim["spec"]["work"]) for claim in claims} == {("7m", 1234)}
        process.send_signal(signal.SIGINT)
        workflow.finish(process, code=1)
    assert not stage.space.list(kinds.CLAIM)
    eventually(lambda: len(stage.space.instances("snakemake", "Idle")) == 3)


@pytest.mark.parametrize("through_gateway", [False, True])
def test_a_job_whose_lease_is_lost_runs_again_at_another_site(stage, workflow, through_gateway):
    workflow.write(HELD_UP)
    with workflow.started("--config", "jobs=1", through_gateway=through_gateway) as process:
        [first] = eventually(lambda: [mark for mark in workflow.directory.glob("*.at") if mark.read_text()])
        stage.space.delete(kinds.POD, f"{first.read_text().strip()}-0")
        [second] = eventually(lambda: set(workflow.directory.glob("*.at")) - {first})
        (workflow / "go").touch()
        console = workflow.finish(process)
    assert "lost lease" in console and "submitted again" in console and "claim" not in console
    assert (workflow / "0.out").read_text() == "half\nwhole\n"
    assert workflow.record()["0.out"]["site"] == second.stem


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pulp")
class Suite:
    """What Snakemake's own tests of an executor need to know."""

    def get_executor(self):
        return "servicepool"

    def get_executor_settings(self):
        return ExecutorSettings(pool=self.pool)

    @pytest.fixture(autouse=True)
    def aim(self, stage, monkeypatch):
        monkeypatch.setenv("KUBECONFIG", stage.environment()["KUBECONFIG"])
        before = signal.getsignal(signal.SIGTERM)
        yield
        signal.signal(signal.SIGTERM, before)  # Snakemake leaves its handler in place


class TestSnakemakesSuiteOnASharedVolume(Suite, suite.TestWorkflowsLocalStorageBase):
    __test__, pool = True, "snakemake"

    @pytest.fixture
    def tmp_path(self, shared):
        return shared


@pytest.fixture(scope="module")
def s3(stage):
    """An S3 server's address on this host, and in the cluster. The pool `s3-runner` has no volume."""
    stage.holder.cluster.load_images(WITH_S3)
    spec = prepare.pool_for([prepare.Site("any", 1, 1)])["spec"]
    runner = {"name": "app", "image": WITH_S3.name, "ports": [{"name": "http", "containerPort": 8080}]}
    server = runner | {"command": ["moto_server", "--host=0.0.0.0", "--port=8080"]}
    reuse = {"hooks": spec["hooks"], "recycle": spec["recycle"]}
    stage.space.pool("s3-runner", {"spec": {"containers": [runner]}}, maxInstances=1, wait=False, **reuse)
    stage.space.pool(
        "s3", {"spec": {"containers": [server], "terminationGracePeriodSeconds": 0}}, maxInstances=1
    )
    with (
        Client(stage.environment()["KUBECONFIG"]) as client,
        client.lease("s3") as lease,
        lease.forward() as (host, port),
    ):
        yield f"http://{host}:{port}", f"http://{lease.endpoint.members[0].ip}:8080"


class TestSnakemakesSuiteWithAStoragePlugin(Suite, suite.TestWorkflowsMinioPlayStorageBase):
    __test__, pool, endpoint_url = True, "s3-runner", None

    @pytest.fixture(autouse=True)
    def storage(self, s3):
        self.endpoint_url, self.inner_url = s3

    def get_assume_shared_fs(self):
        return False

    def get_remote_execution_settings(self):
        return RemoteExecutionSettings(
            precommand=f"export SNAKEMAKE_STORAGE_S3_ENDPOINT_URL={self.inner_url}"
        )


def test_the_example(cluster, space):
    cluster.load_images(RUNNER)
    directory = SHARED / space.name

    def run(*command, **options):
        done = subprocess.run(
            command, env=cluster.env(), capture_output=True, text=True, timeout=300, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    script = (sys.executable, prepare.__file__, "-n", space.name)
    try:
        run(*script, "--workflows=4", f"--directory={directory}")
        run(BIN / "snakemake", f"--servicepool-namespace={space}", cwd=directory)
        assert sorted(file.name for file in directory.glob("results/*")) == ["0", "1", "2", "3"]
        shown = run(BIN / "snakemake-servicepool", cwd=directory)
        for entry in map(json.loads, shown.splitlines()):
            marks = directory.glob(f"sites/*/{entry['file']}")
            truly_at = {mark.relative_to(directory).parts[1] for mark in marks}
            assert entry["heldAt"] and set(entry["heldAt"]) <= truly_at
            assert set(entry["heldAt"]) == truly_at or entry["file"].startswith("raw/")
    finally:
        run(*script, "--undo")
        shutil.rmtree(directory, ignore_errors=True)
