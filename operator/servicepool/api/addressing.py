"""The WS-Addressing form of an endpoint reference."""

from xml.etree.ElementTree import Element, SubElement, register_namespace, tostring

from servicepool.api.instance import Endpoint

WS_ADDRESSING = "http://www.w3.org/2005/08/addressing"
NAMESPACE = "urn:servicepool:v1"
INSTANCE_ELEMENT = "ServiceInstanceId"

register_namespace("wsa", WS_ADDRESSING)
register_namespace("sp", NAMESPACE)


def endpoint_reference(endpoint: Endpoint) -> bytes:
    """Its address is the gateway's, where there is one: that is what reads the reference parameter."""
    reference = Element(f"{{{WS_ADDRESSING}}}EndpointReference")
    address = SubElement(reference, f"{{{WS_ADDRESSING}}}Address")
    address.text = endpoint.gateway_address or endpoint.address or f"{WS_ADDRESSING}/none"
    parameters = SubElement(reference, f"{{{WS_ADDRESSING}}}ReferenceParameters")
    instance = SubElement(parameters, f"{{{NAMESPACE}}}{INSTANCE_ELEMENT}")
    instance.text = endpoint.reference_parameters.service_instance_id
    metadata = SubElement(reference, f"{{{WS_ADDRESSING}}}Metadata")
    if endpoint.address:
        SubElement(metadata, f"{{{NAMESPACE}}}DirectAddress").text = endpoint.address
    for name, number in endpoint.ports.items():
        SubElement(metadata, f"{{{NAMESPACE}}}Port", name=name, number=str(number))
    for member in endpoint.members:
        SubElement(metadata, f"{{{NAMESPACE}}}Member", {k: str(v) for k, v in member.wire().items()})
    document: bytes = tostring(reference, encoding="utf-8", xml_declaration=True)
    return document
