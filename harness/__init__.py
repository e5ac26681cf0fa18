"""A private Kubernetes cluster for the tests, the benchmarks and the demo."""

from harness.cluster import Cluster
from harness.commands import HarnessError
from harness.images import BUSYBOX
from harness.lifetime import running_cluster

__all__ = ["BUSYBOX", "Cluster", "HarnessError", "running_cluster"]
