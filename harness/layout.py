"""Where the harness keeps things, and what every cluster has in common."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CHART = REPOSITORY / "charts" / "servicepool"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "servicepool"
STATE = CACHE / "cluster"  # exists only as long as the cluster does
KUBECONFIG = STATE / "kubeconfig"
SHARED = Path("/tmp/servicepool-shared")  # the host and every node see it here, as a `hostPath`

KUBERNETES_VERSION = "1.34.3"
WORKER_LABEL = "servicepool.io/test-worker=true"
FOURTH_NODE_TAINT = "node-role.kubernetes.io/control-plane"  # on kind, the fourth node is that one
