"""Where the API server is, and how to prove who we are to it."""

import os
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class ConfigError(Exception):
    """There is no usable kubeconfig or service account."""


@dataclass(frozen=True)
class Connection:
    server: str
    tls: ssl.SSLContext
    authorization: Callable[[], str | None]
    """The current Authorization header. Tokens rotate, so ask for each request."""
    namespace: str
    in_pod: bool
    server_name: str | None = None
    proxy: str | None = None


def connect(kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None) -> Connection:
    """A pod's service account, unless a kubeconfig is named or this is no pod."""
    # These take over half a second to import, which `--help` should not pay.
    from kubernetes import config
    from kubernetes.client import Configuration

    settings = Configuration()
    file = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    in_pod = not file and not context and "KUBERNETES_SERVICE_HOST" in os.environ
    try:
        if in_pod:
            config.load_incluster_config(settings)
            namespace = (_SERVICE_ACCOUNT / "namespace").read_text().strip()
        else:
            config.load_kube_config(file, context, settings)
            contexts, current = config.list_kube_config_contexts(file)
            chosen = next((entry for entry in contexts if entry["name"] == context), current)
            namespace = chosen["context"].get("namespace") or "default"
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    except Exception as error:  # the loader lets YAML, file and type errors through
        source = "the pod's service account" if in_pod else f"the kubeconfig {file or '~/.kube/config'}"
        raise ConfigError(f"cannot use {source}: {error}") from error
    # Many cluster CAs lack extensions that Python 3.13 insists on, and that kubectl does not.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

    @lru_cache(1)  # the loader applies its whole configuration again each time it is asked
    def authorization(_second: int) -> str | None:
        header: str | None = settings.get_api_key_with_prefix("BearerToken")
        return header

    return Connection(
        server=settings.host.rstrip("/"),
        tls=tls,
        authorization=lambda: authorization(int(time.monotonic())),
        namespace=namespace,
        in_pod=in_pod,
        server_name=settings.tls_server_name,
        proxy=settings.proxy,
    )
