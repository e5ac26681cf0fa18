import subprocess
import sys

from harness.layout import REPOSITORY

EXAMPLE = REPOSITORY / "examples" / "sandbox"


def test_fifty_sandboxes_keep_their_own_variables_and_files(space, cluster):
    space.kubectl("apply", "-f", EXAMPLE / "pool.yaml")
    command = [sys.executable, EXAMPLE / "agent.py", "--namespace", space.name, "--leases", "50"]
    run = subprocess.run(command, env=cluster.env(), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "50 sandboxes were held at once" in run.stdout
