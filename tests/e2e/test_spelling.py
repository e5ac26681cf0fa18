"""One table of spellings, put to YAML, HTTP, the library and the command line."""

import json

import pytest
from click.testing import CliRunner

from harness.outsider import outsider
from servicepool import Client, InvalidRequest, NotFound
from servicepool.api import kinds
from servicepool.api.claim import ClaimSpec
from servicepool.api.names import API_VERSION
from servicepool.cli.main import command
from tests.e2e.support.kube import Space, checked, condition, moment

REFUSED = "refused"
START = "2100-01-08T09:00:00Z"
DURATIONS = {
    "500ms": 0.5,
    "90": 90,
    "90s": 90,
    "1.5h": 5400,
    "1h30m": 5400,
    "1h 30min": 5400,
    "2 hours and 5 mins": 7500,
    "1 Day, 2 hrs": 93600,
    "1w": 604800,
    **dict.fromkeys(["0s", "-5m", "1M", "1:30", "1,5h", "1e3", "PT1H", "3 months", "1h30", "soon"], REFUSED),
}
TIMES = {
    START: 0,
    "2100-01-08t09:00:00z": 0,
    "2100-01-08T10:00:00+01:00": 0,
    "2100-01-08T03:30:00.250000000-05:30": 0.25,
    **dict.fromkeys(["2100-01-08", "2100-02-30T09:00:00Z", "21000108T090000Z", "4103082000"], REFUSED),
}
SIZES = {
    "1500": 1500,
    "500k": 500_000,
    "1.5G": 1_500_000_000,
    "2Gi": 2 << 30,
    "1e6": 1_000_000,
    "99Ei": 10**18,
    **dict.fromkeys(["2GB", "2 Gi", "2gi", "2K", "-1", "1,5G", "big"], REFUSED),
}
TYPED_TIMES = ["2100-01-08 09:00 +00:00", "2100-01-08T09:00Z", "8 Jan 2100 10am Berlin"]


@pytest.fixture(scope="module")
def holder(cluster):
    with outsider(cluster) as made:
        yield made


@pytest.fixture(scope="module")
def home(cluster, holder):
    space = Space(cluster, holder.namespace)
    space.pool(idle=0, lease={"maxDuration": "2 weeks"})
    yield space
    space.http.close()


def post_yaml(home, kind, spec, **query):
    head = f"apiVersion: {API_VERSION}\nkind: {kind.name}\nmetadata: {{generateName: spelt-}}\nspec:\n"
    headers = {"Content-Type": "application/yaml"}
    return home.http.post(kind.path(home.name), content=head + spec, headers=headers, params=query)


def run(holder, *words):
    return CliRunner().invoke(command, ["--json", "--kubeconfig", holder.variables["KUBECONFIG"], *words])


@pytest.fixture(scope="module")
def client(holder):
    with Client(holder.variables["KUBECONFIG"]) as made:
        yield made


@pytest.fixture
def windows(home, holder, client):
    """What each of the four makes of a start and a duration: seconds after START, and a length."""

    def in_yaml(start, duration):
        # YAML itself would make a number of these, and Kubernetes wants text.
        start, duration = (f'"{text}"' if text.isdigit() else text for text in (start, duration))
        spec = f"  pool: pool\n  start: {start}\n  duration: {duration}\n"
        if (response := post_yaml(home, kinds.AVAILABILITY_CHECK, spec)).status_code == 422:
            return None
        name = checked(response)["metadata"]["name"]
        return home.until(kinds.AVAILABILITY_CHECK, name, condition)["status"]["availability"]

    def over_http(**query):
        response = holder.api.get("pools/pool/availability", params=query)
        return None if response.status_code == 422 else checked(response)

    def in_the_library(**query):
        try:
            return client.availability("pool", **query).wire()
        except InvalidRequest:
            return None

    def on_the_command_line(start, duration):
        result = run(holder, "availability", "pool", f"--start={start}", f"--duration={duration}")
        return None if result.exit_code == 2 else json.loads(result.stdout)

    def window(answer):
        if answer is None:
            return REFUSED
        return moment(answer["start"]) - moment(START), moment(answer["end"]) - moment(answer["start"])

    ways = (in_yaml, over_http, in_the_library, on_the_command_line)
    return lambda start, duration: [window(way(start=start, duration=duration)) for way in ways]


@pytest.mark.parametrize(("text", "seconds"), DURATIONS.items())
def test_a_duration_means_the_same_everywhere(windows, text, seconds):
    assert windows(START, text) == [REFUSED if seconds == REFUSED else (0, seconds)] * 4


@pytest.mark.parametrize(("text", "offset"), TIMES.items())
def test_a_time_means_the_same_everywhere(windows, text, offset):
    assert windows(text, "1h") == [REFUSED if offset == REFUSED else (offset, 3600)] * 4


@pytest.mark.parametrize("text", TYPED_TIMES)
def test_only_the_library_and_the_command_line_take_times_as_people_type_them(windows, text):
    assert windows(text, "1h") == [REFUSED, REFUSED, (0, 3600), (0, 3600)]


@pytest.mark.parametrize(("text", "size"), SIZES.items())
def test_a_size_is_taken_or_refused_everywhere(home, holder, client, text, size):
    """There is no such pool, so a request that passes is answered NotFound."""
    taken, inputs = size != REFUSED, [{"size": text, "sites": ["east"]}]
    spec = f"  pool: absent\n  inputs:\n    - size: {text}\n      sites: [east]\n"
    stored = post_yaml(home, kinds.CLAIM, spec, dryRun="All")
    assert stored.status_code == (201 if taken else 422)
    assert not taken or ClaimSpec.model_validate(stored.json()["spec"]).inputs[0].size == size
    assert holder.api.post("pools/absent/leases", json={"inputs": inputs}).status_code == (
        404 if taken else 422
    )
    with pytest.raises(NotFound if taken else InvalidRequest):
        client.acquire("absent", inputs=inputs)
    assert run(holder, "acquire", "absent", f"--input={text}@east").exit_code == (3 if taken else 2)
