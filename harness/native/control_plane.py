"""Certificates, etcd, the API server, its controllers and DNS."""

import base64
import socket
import sys
from pathlib import Path

import trustme
import yaml

from harness.commands import run, wait_for
from harness.layout import KUBECONFIG, STATE
from harness.native.network import API_SERVICE_ADDRESS, CONTROL_PLANE, SERVICE_RANGE
from harness.packages import conda_bin

BIN = conda_bin("native")
API_PORT = 6443
AUTHORITY = STATE / "authority.crt"
INNER_KUBECONFIG = STATE / "kubeconfig-inner"  # for the cluster's own programs
CLIENT_FLAGS = (
    f"--kubeconfig={INNER_KUBECONFIG}",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
    "--leader-elect=false",
    "--secure-port=0",
)
COREFILE = f"""\
cluster.local {{
    kubernetes {{
        kubeconfig {INNER_KUBECONFIG.name}
        pods insecure
    }}
}}
"""


def start() -> None:
    with socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN) as listener:
        _write_credentials(host_port=listener.getsockname()[1])
        relay = (sys.executable, "-m", "harness.native.relay", str(listener.fileno()), str(API_PORT))
        CONTROL_PLANE.spawn("relay", *relay, pass_fds=[listener.fileno()])
    CONTROL_PLANE.spawn("etcd", BIN / "etcd", "--data-dir=etcd", "--log-level=warn")
    _start_api_server()
    wait_for("the API server", lambda: kubectl_succeeds("get", "--raw=/readyz"))
    CONTROL_PLANE.spawn("scheduler", BIN / "kube-scheduler", *CLIENT_FLAGS)
    CONTROL_PLANE.spawn(
        "controller-manager",
        BIN / "kube-controller-manager",
        *CLIENT_FLAGS,
        f"--root-ca-file={AUTHORITY}",
        "--service-account-private-key-file=tokens.key",
        f"--flex-volume-plugin-dir={STATE / 'volume-plugins'}",
    )
    (STATE / "Corefile").write_text(COREFILE)
    CONTROL_PLANE.spawn("dns", BIN / "coredns")


def kubectl_succeeds(*args: str) -> bool:
    return run(BIN / "kubectl", f"--kubeconfig={KUBECONFIG}", *args, check=False, timeout=60).returncode == 0


def restart_api_server() -> None:
    program = BIN / "kube-apiserver"
    wait_for("the API server to end", lambda: not CONTROL_PLANE.kill_processes(program))
    _start_api_server()


def _start_api_server() -> None:
    CONTROL_PLANE.spawn(
        "apiserver",
        BIN / "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={CONTROL_PLANE.address}",
        f"--secure-port={API_PORT}",
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        f"--client-ca-file={AUTHORITY}",
        "--authorization-mode=RBAC",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-account-key-file=tokens.key",
        "--service-account-signing-key-file=tokens.key",
        "--kubelet-client-certificate=admin.crt",
        "--kubelet-client-key=admin.key",
        "--kubelet-preferred-address-types=InternalIP",
    )


def _write_credentials(host_port: int) -> None:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(AUTHORITY)
    trustme.CA().private_key_pem.write_to_path(STATE / "tokens.key")
    addresses = ("127.0.0.1", CONTROL_PLANE.address, API_SERVICE_ADDRESS)
    names = ("kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
    certificates = {
        "apiserver": authority.issue_cert(*addresses, *names),
        # A certificate, as kind gives, so that no test comes to rely on a token in the kubeconfig.
        "admin": authority.issue_cert(
            "admin", common_name="kubernetes-admin", organization_name="system:masters"
        ),
    }
    for name, certificate in certificates.items():
        certificate.cert_chain_pems[0].write_to_path(STATE / f"{name}.crt")
        certificate.private_key_pem.write_to_path(STATE / f"{name}.key")
    _write_kubeconfig(KUBECONFIG, f"https://127.0.0.1:{host_port}")
    _write_kubeconfig(INNER_KUBECONFIG, f"https://{CONTROL_PLANE.address}:{API_PORT}")


def _write_kubeconfig(path: Path, server: str) -> None:
    def embedded(file: Path) -> str:
        return base64.b64encode(file.read_bytes()).decode()

    name = "servicepool-harness"
    cluster = {"server": server, "certificate-authority-data": embedded(AUTHORITY)}
    user = {
        "client-certificate-data": embedded(STATE / "admin.crt"),
        "client-key-data": embedded(STATE / "admin.key"),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    path.write_text(yaml.safe_dump(config))
