"""Checks that the lease API and the gateway can be reached, with a certificate that clients trust."""

import ssl
import time
from functools import partial

import httpx
from yarl import URL

from servicepool.api import kinds, names
from servicepool.api.spelling import format_time
from servicepool.cli.doctor.findings import REINSTALL, Finding, Findings, fault, ok, skipped, warning
from servicepool.cli.doctor.patient import Patient
from servicepool.client.discovery import trusting
from servicepool.client.listener import Listener
from servicepool.kube.forward import open_port

_SLICE = kinds.Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
_NOTICE = 14 * 86400
_TIMEOUT = 10.0


async def discovery(patient: Patient) -> Findings:
    if not (published := await _published(patient)):
        yield fault(
            f"There is no ConfigMap {names.DISCOVERY_CONFIG_MAP} in {patient.system}.",
            "The operator writes it as it starts, so it has not started. Install or mend it.",
        )
        return
    try:
        authorities = ssl.create_default_context(cadata=published.get("ca.crt") or "none").get_ca_certs()
    except ssl.SSLError:
        mend = "Delete it, and the operator writes it again."
        yield fault(f"The ConfigMap {names.DISCOVERY_CONFIG_MAP} has no certificate in ca.crt.", mend)
        return
    end = max((ssl.cert_time_to_seconds(str(each["notAfter"])) for each in authorities), default=0)
    yield _until(end, f"Clients are sent to {published.get('url')}, and its authority is valid")


async def lease_api(patient: Patient) -> Findings:
    yield await _visit(patient, names.OPERATOR_SERVICE, "url", patient.session.settings.url)


async def gateway(patient: Patient) -> Findings:
    yield await _visit(patient, names.GATEWAY_SERVICE, "gatewayUrl", patient.session.settings.gateway_url)


async def _published(patient: Patient) -> dict[str, str]:
    found = await patient.api.get(kinds.CONFIG_MAP, patient.system, names.DISCOVERY_CONFIG_MAP)
    return dict((found or {}).get("data", {}))


async def _visit(patient: Patient, service: str, key: str, given: str | None) -> Finding:
    """By the way that this caller's client would take or, if it has none, by port forwarding."""
    session = patient.session
    if given:
        await session.discovery.learn_authority()
        return await _probe(URL(given), session.discovery.tls)
    if key not in (published := await _published(patient)):
        return skipped("The operator has published no address.")
    url, tls = URL(published[key]), trusting(None, published.get("ca.crt"))
    if session.settings.in_pod:
        return await _probe(url, tls)
    selector = f"kubernetes.io/service-name={service}"
    if not (slices := await patient.api.items(_SLICE, patient.system, labelSelector=selector)):
        return warning(f"There is no Service {service}, so pods cannot reach it.", REINSTALL)
    pods = [
        (endpoint["targetRef"]["name"], each["ports"][0]["port"])
        for each in slices
        for endpoint in each.get("endpoints") or ()
        if endpoint["conditions"].get("ready") and "targetRef" in endpoint
    ]
    if not pods:
        mend = f"Mend its Deployment, or see `kubectl -n {patient.system} describe service {service}`."
        return fault(f"The Service {service} leads to no ready pod.", mend)
    connect = partial(open_port, patient.api, patient.system, *pods[0])
    (await connect())[1].close()  # a listener would hide a refusal by the API server
    listener = Listener(session.chores, 0, connect, lambda _: None)
    try:
        return await _probe(url, tls, forwarded=listener.address[1])
    finally:
        listener.close()


async def _probe(url: URL, tls: ssl.SSLContext, forwarded: int | None = None) -> Finding:
    target = URL(f"https://127.0.0.1:{forwarded}") if forwarded else url
    try:
        async with (
            httpx.AsyncClient(verify=tls, trust_env=False, timeout=_TIMEOUT) as http,
            http.stream("GET", str(target / "readyz"), extensions={"sni_hostname": url.host}) as response,
        ):
            secured = response.extensions["network_stream"].get_extra_info("ssl_object")
            end = secured and ssl.cert_time_to_seconds(secured.getpeercert()["notAfter"])
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return fault(
                f"The certificate of {url} is not trusted: {error}",
                f"It must be valid now, list {url.host}, and come from the authority in SERVICEPOOL_CA_FILE"
                f" or, without that, in the ConfigMap {names.DISCOVERY_CONFIG_MAP}.",
            )
        mend = "Check the address, and any Ingress, firewall or NetworkPolicy on the way."
        return fault(f"No answer from {url}: {str(error) or type(error).__name__}", mend)
    if not response.is_success:
        mend = "Check that the address is servicepool's. If it is, the server's log says why it is not ready."
        return fault(f"{url / 'readyz'} answers {response.status_code}.", mend)
    answers = f"{url} answers{' by port forwarding' if forwarded else ''}"
    return _until(end, f"{answers}, and its certificate is valid") if end else ok(f"{answers}.")


def _until(end: float, subject: str) -> Finding:
    left, day = end - time.time(), format_time(end)[:10]
    if left > _NOTICE:
        return ok(f"{subject} until {day}.")
    mend = "Renew it if it is your own. A running operator renews those that it made; its log says why not."
    return (warning if left > 0 else fault)(f"{subject} only until {day}.", mend)
