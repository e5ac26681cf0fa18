"""Plain access to the test cluster, and the objects that tests make most."""

import time
from datetime import datetime

import httpx
import yaml

from harness import BUSYBOX
from servicepool.api import kinds
from servicepool.api.names import API_VERSION, INSTANCE_LABEL, PLACEHOLDER_LABEL, POOL_LABEL
from servicepool.kube.config import connect

# When httpx trims its pool, it can close a connection that another thread has just taken.
FOR_THREADS = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=60)


def eventually(probe, timeout=90, interval=0.1):
    """The probe's first true result. A failed assertion within it counts as false until the timeout."""
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        try:
            if result := probe():
                return result
        except AssertionError:
            if late:
                raise
        assert not late, f"still false after {timeout}s"
        time.sleep(interval)


def throughout(probe, seconds, interval=0.1):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe()
        time.sleep(interval)


def condition(obj, type_="Ready"):
    return next((c for c in obj.get("status", {}).get("conditions", ()) if c["type"] == type_), {})


def phase(obj):
    return (obj or {}).get("status", {}).get("phase")


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def shell(script="exec sleep 9999", *, resources=None, **spec):
    """A template that starts as fast as a pod can, and is ready at once."""
    container = {"name": "app", "image": BUSYBOX, "command": ["sh", "-c", script]}
    if resources:
        container["resources"] = {"limits": resources}
    return {"spec": {"terminationGracePeriodSeconds": 0, "containers": [container], **spec}}


def calculator(**env):
    container = {
        "name": "app",
        "image": "calculator:1",
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": name, "value": str(value)} for name, value in env.items()],
    }
    return {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}


class Space:
    """One test's namespace."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        connection = connect(cluster.kubeconfig)
        self.http = httpx.Client(
            base_url=connection.server, verify=connection.tls, timeout=30, limits=FOR_THREADS, trust_env=False
        )

    def __str__(self):
        return self.name

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("-n", self.name, *args, **options)

    def apply(self, *objects, check=True):
        return self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects), check=check)

    def _path(self, kind, name=None, subresource=None):
        scoped = kind not in kinds.CLUSTER_SCOPED
        return kind.path(self.name if scoped else None, name, subresource)

    def get(self, kind, name):
        response = self.http.get(self._path(kind, name))
        return None if response.status_code == 404 else checked(response)

    def list(self, kind, selector=""):
        return checked(self.http.get(self._path(kind), params={"labelSelector": selector}))["items"]

    def create(self, kind, name, spec, **metadata):
        body = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": {"name": name, **metadata},
            "spec": spec,
        }
        return checked(self.http.post(self._path(kind), json=body, params={"fieldValidation": "Strict"}))

    def patch(self, kind, name, changes, subresource=None):
        headers = {"Content-Type": "application/merge-patch+json"}
        return checked(self.http.patch(self._path(kind, name, subresource), json=changes, headers=headers))

    def delete(self, kind, name):
        response = self.http.delete(self._path(kind, name), params={"propagationPolicy": "Background"})
        assert response.status_code in (200, 202, 404), response.text

    def pool(self, name="pool", template=None, *, idle=None, wait=True, **spec):
        """With `idle`, a fixed buffer of that size."""
        buffer = {} if idle is None else {"minIdle": idle, "maxIdle": idle}
        self.create(kinds.POOL, name, {"template": template or shell(), **buffer, **spec})
        if wait:
            self.until(kinds.POOL, name, lambda pool: condition(pool).get("status") == "True")
            self.until_pool(name, **({"idle": idle * len(spec.get("classes", [0]))} if idle else {}))
        return name

    def claim(self, name, pool="pool", *, wait=True, **spec):
        created = self.create(kinds.CLAIM, name, {"pool": pool, **spec})
        return self.until_phase(kinds.CLAIM, name, "Bound") if wait else created

    def until(self, kind, name, holds, timeout=90):
        def probe():
            obj = self.get(kind, name)
            assert obj and holds(obj), yaml.safe_dump(obj and obj.get("status"))
            return obj

        return eventually(probe, timeout)

    def until_phase(self, kind, name, wanted, timeout=90):
        return self.until(kind, name, lambda obj: phase(obj) == wanted, timeout)

    def until_reason(self, kind, name, reason, type_="Ready", timeout=90):
        """Returns the condition."""
        obj = self.until(kind, name, lambda obj: condition(obj, type_).get("reason") == reason, timeout)
        return condition(obj, type_)

    def until_pool(self, name="pool", timeout=90, **counts):
        return self.until(
            kinds.POOL, name, lambda pool: counts.items() <= pool.get("status", {}).items(), timeout
        )

    def instances(self, pool="pool", *phases):
        found = self.list(kinds.INSTANCE, f"{POOL_LABEL}={pool}")
        return {i["metadata"]["name"]: i for i in found if not phases or phase(i) in phases}

    def pods(self, instance=None):
        return self.list(kinds.POD, f"{INSTANCE_LABEL}={instance}" if instance else INSTANCE_LABEL)

    def placeholders(self):
        return self.list(kinds.POD, PLACEHOLDER_LABEL)

    def call(self, instance, path, body=None, port=8080):
        """Through the API server, since pod addresses mean nothing here."""
        url = f"{kinds.POD.path(self.name, f'{instance}-0:{port}', 'proxy')}{path}"
        return checked(self.http.get(url) if body is None else self.http.post(url, json=body))

    def user(self, name, *verbs):
        """A service account's token, with these verbs on claims."""
        rules = [
            {"apiGroups": ["servicepool.io"], "resources": ["serviceclaims"], "verbs": list(verbs or ["get"])}
        ]
        rbac = "rbac.authorization.k8s.io"
        self.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
            {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": {"name": name}, "rules": rules},
            {
                "apiVersion": f"{rbac}/v1",
                "kind": "RoleBinding",
                "metadata": {"name": name},
                "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.name}],
            },
        )
        return self.kubectl("create", "token", name).stdout.strip()

    def username(self, name):
        return f"system:serviceaccount:{self.name}:{name}"


def manifest(kind, name, spec):
    return {"apiVersion": API_VERSION, "kind": kind.name, "metadata": {"name": name}, "spec": spec}


def checked(response):
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json()
