"""Where the harness keeps things, and what every cluster has in common."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "servicepool"
STATE = CACHE / "cluster"  # exists only as long as the cluster does
KUBECONFIG = STATE / "kubeconfig"

KUBERNETES_VERSION = "1.34.3"
WORKER_LABEL = "servicepool.io/test-worker=true"
