"""Real receivers behind the Collector's load balancer, with collector-config/fleet.yaml and fleet-shard.toml."""

import os
from contextlib import ExitStack

import pytest

from tests.support.collector import CONFIGS, Collector, Load, add_token, issue_certificates
from tests.support.otlp import action, request
from tests.support.receiver import Receiver, eventually

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(900)]


class Pipeline:
    def __init__(self, fleet, running):
        self.fleet, self._running = fleet, running
        issue_certificates(fleet.folder, fleet.folder / "a", fleet.folder / "b")
        config = (CONFIGS / "fleet-shard.toml").read_text().replace("s3://audit/prod", fleet.location)
        environment = os.environ | fleet.s3.settings("writer")
        self.a = Receiver(fleet.folder / "a", config.replace('"10s"', '"1s"'), env=environment)
        self._token = add_token(self.a, "collector")
        config = self.a.config_file.read_text().replace('origin = "audit.example/a"', 'origin = "audit.example/b"')
        self.b = Receiver(fleet.folder / "b", config, env=environment)
        for shard in (self.a, self.b):
            running.enter_context(shard)
            (fleet.folder / f"{shard.data.parent.name}.pub").write_text(shard.run("keys", "public").stdout)

    def collector(self, *shards):
        variables = {
            "SEALSPAN_SHARDS": f"[{', '.join(shard.grpc for shard in shards)}]",
            "SEALSPAN_CA_FILE": self.fleet.folder / "ca.pem",
            "SEALSPAN_TOKEN": self._token,
        }
        return self._running.enter_context(
            Collector(self.fleet.folder / "collector", CONFIGS / "fleet.yaml", **variables)
        )

    def assert_published_once(self, load):
        fleet = self.fleet
        eventually(lambda: len(fleet.objects("shard.json")) == 2)
        eventually(lambda: load.span_ids <= set(fleet.column("select span_id from spans")), 120)
        assert (self.a.stop(), self.b.stop()) == (0, 0)
        assert sorted(fleet.column("select span_id from spans")) == sorted(load.span_ids)
        actions = fleet.sql("select action_id, attempts from actions")
        assert sorted(row["action_id"] for row in actions) == sorted(load.action_ids)
        assert {row["attempts"] for row in actions} == {1}
        verified = fleet.run("verify", "--lake", "--key", fleet.folder / "a.pub", "--key", fleet.folder / "b.pub")
        assert verified.exit_code == 0, verified.output


@pytest.fixture
def pipeline(fleet):
    with ExitStack() as running:
        yield Pipeline(fleet, running)


def wait_until_both_hold_spans(pipeline):
    eventually(lambda: all(shard.sql("from spans limit 1") for shard in (pipeline.a, pipeline.b)))


def test_a_shard_killed_under_load_loses_nothing_that_was_acknowledged(pipeline):
    with Load(pipeline.collector(pipeline.a, pipeline.b)) as load:
        wait_until_both_hold_spans(pipeline)
        pipeline.b.kill()
        load.wait_for_more(50)
        pipeline.b.start()
        load.wait_for_more()
    pipeline.assert_published_once(load)
    assert pipeline.fleet.column(
        "select max(n) from (select count(distinct shard) n from spans group by trace_id)"
    ) == [1]


def test_the_survivor_takes_over_and_what_reached_both_is_counted_once(pipeline):
    with Load(collector := pipeline.collector(pipeline.a, pipeline.b)) as load:
        wait_until_both_hold_spans(pipeline)
        pipeline.b.kill()
        load.wait_for_more(50)
    collector.stop()
    collector = pipeline.collector(pipeline.a)
    with Load(collector) as again:  # The same batches from the start, as from senders that never heard OK.
        again.wait_for_more()
    pipeline.b.start()  # Its disk holds spans that it acknowledged and had not published.
    load.span_ids |= again.span_ids
    load.action_ids |= again.action_ids
    pipeline.assert_published_once(load)
    assert pipeline.fleet.column("select count(*) from fleet.spans")[0] > len(load.span_ids)


def test_an_outage_of_the_bucket_only_delays_publishing(fleet):
    config = f'[fleet]\nlocation = "{fleet.location}"\ninterval = "0.5s"\n'
    with Receiver(fleet.folder, config, env=os.environ | fleet.s3.settings("writer")) as shard:
        assert shard.post(request(action("before"))).status == 200
        eventually(lambda: shard.metric("sealspan_fleet_published_records") == 3)
        fleet.s3.stop()
        try:
            assert shard.post(request(action("during"))).status == 200
            eventually(lambda: shard.metric("sealspan_fleet_upload_failures_total"))
            assert shard.metric("sealspan_fleet_published_records") == 3
            assert "Could not connect" in fleet.run("actions").stderr
            assert shard.stop() == 0
            assert shard.start().post(request(action("during, after a restart"))).status == 200
        finally:
            fleet.s3.start()
        eventually(lambda: shard.metric("sealspan_fleet_published_records") >= 7, 90)
        assert shard.post(request(action("just before stopping"))).status == 200
    assert len(fleet.column("select action_id from actions")) == 4
    assert fleet.run("verify", "--lake").exit_code == 0
