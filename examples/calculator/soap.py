"""The calculator's SOAP 1.1 face, as calculator.wsdl describes it."""

from collections.abc import Callable
from html import escape
from http import HTTPStatus
from pathlib import Path
from xml.etree import ElementTree

ENVELOPE = "http://schemas.xmlsoap.org/soap/envelope/"
CALCULATOR = "urn:servicepool:calculator"
OPERATIONS = {f"{{{CALCULATOR}}}{name}": name for name in ("add", "sub", "getValue")}
MAX_ENVELOPE = 1 << 20


class WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("a SOAP envelope must not have a DOCTYPE")


def wsdl(headers: dict[str, str]) -> str:
    """With the address at which the caller reached it."""
    scheme, host = headers.get("x-forwarded-proto", "http"), headers.get("host", "localhost:8080")
    address = f"{scheme}://{host}{headers.get('x-forwarded-prefix', '')}/"
    document = Path(__file__).with_name("calculator.wsdl").read_text()
    return document.replace("http://localhost:8080/", escape(address))


def call(envelope: bytes, calculate: Callable[[str, float], float]) -> tuple[HTTPStatus, str]:
    try:
        operation, value = read_call(envelope)
        total = calculate(operation, value)
    except (ElementTree.ParseError, LookupError, OverflowError, ValueError) as error:
        fault = f"<faultcode>s:Client</faultcode><faultstring>{escape(str(error))}</faultstring>"
        return HTTPStatus.INTERNAL_SERVER_ERROR, enveloped(f"<s:Fault>{fault}</s:Fault>")
    result = f'<{operation}Response xmlns="{CALCULATOR}"><value>{total}</value></{operation}Response>'
    return HTTPStatus.OK, enveloped(result)


def read_call(envelope: bytes) -> tuple[str, float]:
    if len(envelope) > MAX_ENVELOPE:
        raise ValueError(f"an envelope may have {MAX_ENVELOPE} bytes")
    root = ElementTree.fromstring(envelope, ElementTree.XMLParser(target=WithoutEntities()))
    request = root.find(f"{{{ENVELOPE}}}Body/*")
    if request is None or request.tag not in OPERATIONS:
        raise ValueError(f"expected a SOAP 1.1 body with add, sub or getValue of {CALCULATOR}")
    operation = OPERATIONS[request.tag]
    return operation, 0 if operation == "getValue" else float(request.findtext("{*}value", ""))


def enveloped(body: str) -> str:
    return f'<s:Envelope xmlns:s="{ENVELOPE}"><s:Body>{body}</s:Body></s:Envelope>'
