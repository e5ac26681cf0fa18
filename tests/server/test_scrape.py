"""The page of metrics, for more pools than one step takes."""

import asyncio

from prometheus_client.parser import text_string_to_metric_families

from servicepool.server.pool_metrics import FAMILIES
from servicepool.server.scrape import exposition
from tests.core.leasing.stage import Stage

POOLS = 30


def test_a_page_built_in_steps_has_each_family_once_and_whole():
    stage = Stage(POOLS + 1, check_every=1000)
    stage.count("licence", 100)
    stage.qos("gold", quota={"leasesPerNamespace": 5}, share={"guaranteed": "10%", "limit": "100%"})
    for number in range(POOLS):
        stage.pool(f"pool{number}", idle=1, classes=[{"name": "gold"}], consumes={"licence": 1})
    stage.run(60)
    stage.lease(pool="pool0")
    stage.run(60)

    page = asyncio.run(exposition(stage.broker.take_census(stage.now))).decode()
    families = list(text_string_to_metric_families(page))
    assert [family.name for family in families] == [f"servicepool_{name}" for name in FAMILIES]
    assert all(family.samples for family in families)
    samples = {family.name: family.samples for family in families}
    assert [sample.value for sample in samples["servicepool_idle"]] == [1] * POOLS
    assert sum(sample.value for sample in samples["servicepool_requests"]) == 1
    assert [sample.value for sample in samples["servicepool_class_guaranteed_ratio"]] == [0.1]
