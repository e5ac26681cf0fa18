"""The examples, with their ecosystems' own clients."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
import zeep

from harness.images import ON_DEMAND
from harness.layout import REPOSITORY
from harness.outsider import outsider
from servicepool.api.addressing import WS_ADDRESSING
from tests.e2e.support.gateway import calculator_pool, deployed_gateway, refusal

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def holder(cluster):
    with outsider(cluster) as holder:
        yield holder


def run_example(holder, script, *arguments):
    """Its output when it goes through the gateway, which must be the same with only a kubeconfig."""
    example = script.partition("/")[0]
    holder.cluster.load_images(ON_DEMAND[example])
    holder.kubectl("apply", "-f", EXAMPLES / example / "pool.yaml")
    outputs = []
    for variables in (holder.variables, {"KUBECONFIG": holder.variables["KUBECONFIG"]}):
        command = [sys.executable, EXAMPLES / script, *arguments]
        result = subprocess.run(
            command, env=holder.cluster.env() | variables, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, result.stderr
        outputs.append(result.stdout)
    assert outputs[0] == outputs[1]
    return outputs[0]


def test_a_leased_kernel_is_fresh_and_keeps_its_state_between_cells(holder):
    cells = ["'total' in dir()", "total = 40", "total + 2"]
    assert run_example(holder, "jupyter/run_cells.py", *cells).split() == ["False", "42"]


def test_dask_runs_a_graph_on_a_leased_gang(holder):
    total = sum(number**2 for number in range(65))
    assert (
        run_example(holder, "dask/run_graph.py") == f"2 workers: the squares of 1 to 64 add up to {total}\n"
    )


def test_zeep_calls_the_instance_that_an_endpoint_reference_names(holder):
    holder.apply(calculator_pool())
    lease, other = holder.acquire("calculator"), holder.acquire("calculator")
    answer = holder.api.get(f"leases/{lease['id']}", headers={"Accept": "application/xml"})
    reference = ElementTree.fromstring(answer.content)
    assert reference.findtext(f"{{{WS_ADDRESSING}}}Address") == lease["endpoint"]["gatewayAddress"]
    header = {"instance": reference.findtext(f"{{{WS_ADDRESSING}}}ReferenceParameters/*")}

    transport = zeep.Transport()
    transport.session.trust_env, transport.session.verify = False, holder.variables["SERVICEPOOL_CA_FILE"]
    transport.session.headers["Lease-Token"] = lease["token"]
    client = zeep.Client(f"{holder.gateway_url}/instances/{lease['instance']}/?wsdl", transport=transport)
    assert client.service.add(10) == 10
    by_header = client.create_service("{urn:servicepool:calculator}CalculatorSoap", holder.gateway_url)
    assert by_header.add(5, _soapheaders=header) == 15
    assert by_header.sub(2.5, _soapheaders=header) == by_header.getValue(_soapheaders=header) == 12.5
    with pytest.raises(zeep.exceptions.Fault, match="finite"):
        by_header.add(float("inf"), _soapheaders=header)
    with pytest.raises(zeep.exceptions.TransportError) as refused:
        by_header.getValue(_soapheaders={"instance": other["instance"]})
    assert refused.value.status_code == 403
    with deployed_gateway(holder).client(
        **{"Lease-Token": lease["token"], "Content-Type": "text/xml"}
    ) as http:
        assert refusal(http.post("/", content="<!DOCTYPE Envelope><Envelope/>")) == 400
