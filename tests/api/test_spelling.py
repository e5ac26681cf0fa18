import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from servicepool.api import kinds
from servicepool.api.sites import Input
from servicepool.api.spelling import format_duration, format_time, parse_duration, parse_time

seeded = settings(derandomize=True, database=None, deadline=None)


@seeded
@given(st.integers(0, 10**11))
def test_durations_and_times_come_back_to_the_millisecond(millis):
    assert parse_duration(format_duration(millis / 1000)) == pytest.approx(millis / 1000, abs=1e-6, rel=0)
    assert parse_time(format_time(millis / 1000)) == millis / 1000


@pytest.mark.parametrize("text", ["", "soon", "-1s", "1M", "1h\n", "1e3", "5y"])
def test_what_is_no_duration_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="such as"):
        parse_duration(text)


@pytest.mark.parametrize("size", ["2000000000", "2e9", '"2e9"', '"2G"'])
def test_a_size_in_json_may_be_text_or_any_whole_number(size):
    assert Input.model_validate_json(f'{{"size": {size}, "sites": []}}', strict=True).size == 2_000_000_000


def test_a_time_needs_its_zone():
    with pytest.raises(ValueError, match="zone"):
        parse_time("2030-01-01T09:00:00")


def test_a_path_names_its_resource_as_rbac_does():
    assert kinds.resource_in(kinds.POD.path("v1", "v1")) == "pods"
    assert kinds.resource_in(kinds.INSTANCE.path("default", "one", "status")) == "serviceinstances/status"
    assert kinds.resource_in(kinds.QOS_CLASS.path(None, "gold", "status")) == "qosclasses/status"
