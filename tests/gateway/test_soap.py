from xml.etree import ElementTree

import pytest

from servicepool.api.addressing import WS_ADDRESSING, endpoint_reference
from servicepool.api.http import ProblemError
from servicepool.api.instance import Endpoint
from servicepool.gateway.soap import MAX_HEADER, EnvelopeReader

NAME = '<p:ServiceInstanceId xmlns:p="urn:servicepool:v1">calculator-x7k2p</p:ServiceInstanceId>'


def envelope(header=NAME, body="<add/>"):
    space = "http://schemas.xmlsoap.org/soap/envelope/"
    return f'<s:Envelope xmlns:s="{space}"><s:Header>{header}</s:Header><s:Body>{body}</s:Body></s:Envelope>'


def named(document, step=4096):
    reader = EnvelopeReader()
    chunks = [document[start : start + step] for start in range(0, len(document), step)]
    assert any(reader.feed(chunk) for chunk in [*chunks, b""])
    return reader.instances


@pytest.mark.parametrize("step", [1, 7, 4096])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_header_is_found_however_it_is_encoded_and_cut(encoding, step):
    assert named(envelope(f"<other>é</other>\r\n{NAME}").encode(encoding), step) == ["calculator-x7k2p"]


def test_the_body_is_not_read():
    assert named(envelope(body="<" * 10 * MAX_HEADER).replace("<<", "<x>", 1).encode(), 1 << 20)
    assert named(envelope(header="", body=NAME).encode()) == []
    assert named(envelope(header=f"<wrapper>{NAME}</wrapper>").encode()) == []


@pytest.mark.parametrize(
    ("document", "status", "cause"),
    [
        ('<!DOCTYPE e [<!ENTITY name "calculator-x7k2p">]>' + envelope(), 400, "DOCTYPE"),
        (envelope("&name;"), 400, "undefined entity"),
        (envelope()[:100], 400, "cannot be read"),
        ('<?xml version="1.0" encoding="nonsense"?>' + envelope(), 400, "encoding"),
        (envelope("<a>" * MAX_HEADER), 413, str(MAX_HEADER)),
    ],
    ids=["doctype", "entity", "cut short", "encoding", "too large"],
)
def test_a_bad_envelope_is_refused_with_its_cause(document, status, cause):
    with pytest.raises(ProblemError, match=cause) as refusal:
        named(document.encode())
    assert refusal.value.problem.status == status


def test_an_endpoint_reference_has_the_header_that_the_gateway_reads():
    endpoint = Endpoint.model_validate(
        {
            "address": "http://a-0.a.team.svc:80",
            "gatewayAddress": "https://gateway/instances/a/",
            "referenceParameters": {"serviceInstanceId": "a"},
            "ports": {"http": 80},
            "members": [{"name": "a-0", "ip": "10.0.0.1", "node": "one", "weight": 1}],
        }
    )
    reference = ElementTree.fromstring(endpoint_reference(endpoint))
    assert reference.findtext(f"{{{WS_ADDRESSING}}}Address") == endpoint.gateway_address
    (parameter,) = reference.find(f"{{{WS_ADDRESSING}}}ReferenceParameters")
    assert named(envelope(ElementTree.tostring(parameter, "unicode")).encode()) == ["a"]
