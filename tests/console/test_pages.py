import asyncio
import json
import os
import re
import shlex
import shutil
from html import unescape

import pytest

from sealspan.console import queries, runs
from sealspan.console.pages import PageError
from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import Subject, resolve
from sealspan.lake.manifest import is_pinned
from tests.console.support import MARKUP, ODD_RUN, Page, console_on
from tests.support.receiver import cli


def listed(page):
    """The ids in the table of actions."""
    table = Page(page.html.partition("<table")[2])
    return [re.search("action=(.*)", address)[1] for address in table.links("action=")]


def test_pages_hold_what_the_command_line_lists(console, store):
    expected = json.loads(cli("actions", "--host", "api.*", "--format", "json", "--data", store).stdout)
    first = console.page("/", host="api.*")
    [older] = first.values("href", rel="next")
    second = console.page(older)
    assert "until=2" in older
    assert listed(first) + listed(second) == [action["action_id"] for action in expected]
    assert (len(expected), second.values("href", rel="next")) == (100, [])
    assert "100 outbound requests" in console.page(*first.values("data-load")).text


@pytest.mark.parametrize(
    "asked",
    [
        {"host": "deploy.example:443"},
        {"credential": "deploy-*", "since": "1h"},
        {"tool": "release"},
        {"run": "run_rel"},
        {"path": "/v1", "state": "timeout"},
    ],
    ids=str,
)
def test_filters(console, asked):
    page = console.page("/", **asked)
    assert listed(page) == ["act_deploy"]
    assert "1 action, at most 1 per" in page.text


def test_a_bar_leads_to_its_actions(console):
    [bar] = console.page("/", tool="release").values("href", tabindex="-1")
    assert listed(console.page(bar)) == ["act_deploy"]
    assert "No action matches" in console.page("/", until="2001-01-01").text


def test_findings_are_those_of_the_command_line(console, store):
    expected = json.loads(cli("findings", "--host", "api.*", "--format", "json", "--data", store).stdout)
    page = console.page("/findings", host="api.*")
    assert len(page.links("action=")) == len(expected) > 0
    assert all(finding["detail"] in page.text for finding in expected)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("act_depl", "/action?id=act_deploy"),
        (" run_release ", "/run?id=run_release"),
        ("deploy.example", "/?host=*deploy.example*"),
        ("https://deploy.example/v1/web?x=1", "/?host=deploy.example&path=/v1/web"),
        ("deploy-token", "/?credential=*deploy-token*"),
        ("sync_7", "/?tool=*sync_7*"),
        ("/v1/web", "/?path=/v1/web"),
        ("req_2006bfb1faf0c6c4c9a4", "/approvals/req_2006bfb1faf0c6c4c9a4"),
    ],
)
def test_search(console, text, address):
    assert console.client.get("/search", params={"q": text}).headers["Location"] == address


@pytest.mark.parametrize(
    ("address", "status", "advice"),
    [
        ("/?since=teatime", 400, "write it like 2h"),
        ("/?since=1h&until=2h", 400, "must be earlier"),
        ("/?state=done", 400, "a state is one of"),
        ("/?page=0", 400, "Pages go from 1"),
        ("/findings?run=absent", 400, "no run in the store"),
        ("/run", 400, "lacks its `id`"),
        ("/run?id=absent", 404, "takes a few seconds to appear"),
        ("/run/bundle?id=absent", 404, "no run in the store"),
        ("/search?q=run_", 404, "give more of the id"),
        ("/search?q=http://[%00", 404, "no action has such a host"),
        ("/run?id=run_release&action=absent", 200, "is not in this run"),
        ("/?host=deploy.example&since=0001-01-01&until=9999-12-31", 200, "1 action"),
        ("/approvals", 200, "--approver-key"),
    ],
)
def test_errors_say_what_to_do(console, address, status, advice):
    assert advice in console.page(address, status).text


def test_an_action_shows_asked_beside_resolved_and_its_records(console, store):
    text = console.page("/action", id="act_deploy").text
    assert 'Asked release {"service": "web"} Resolved POST deploy.example:443/v1/web Credentialdeploy-token' in text
    assert "timeout (it may have happened)" in text
    assert "claimed: nothing verifies that it belongs to this run" in text
    [record] = [line for path in store.glob("journal/*.jsonl") for line in path.open() if "act_deploy" in line]
    assert json.loads(record)["hash"] in text


def test_a_long_run_is_paged_and_an_address_finds_its_action(store, monkeypatch):
    monkeypatch.setattr(runs, "ACTIONS_PER_PAGE", 40)

    def cards(chosen=None, page=1):
        shown = Page(runs.graph_page(connect_rows(store), Subject("run", "run_batch"), chosen, page).text)
        return [address.partition("action=")[2] for address in shown.values("data-address")]

    last = cards(page=3)
    assert len(last) == 20
    assert cards(chosen=last[5]) == last


def test_senders_text_is_text(console):
    actions = console.page("/", host="odd.example")
    run = console.page(actions.links("action=")[-1])
    for page in (
        actions,
        run,
        console.page("/findings"),
        console.page("/", tool=MARKUP),
        console.page("/run", 404, id=MARKUP),
    ):
        assert "<script>window" in unescape(page.html)
        assert not [found for tag, found in page.elements if tag == "b" or {"onerror", "style"} & set(found)]
        assert page.html.count("<script") == 1
        assert "\u202e" not in page.html
    assert ODD_RUN.replace("\u202e", "\\u202e") in run.text
    download = console.get(*run.links("/bundle"))
    assert download.headers["Content-Disposition"] == 'attachment; filename="sealspan----run---more---.zip"'


def test_a_failed_or_overlong_query_lets_go_of_the_lake(store, tmp_path, monkeypatch):
    data = shutil.copytree(store, tmp_path / "data")

    async def status_of(work):
        running = queries.Queries(data)
        with pytest.raises(PageError) as caught:
            await running.run(work)
        await running.close()
        assert not is_pinned(data / "lake")
        return caught.value.status

    assert asyncio.run(status_of(lambda connection: resolve(connection, "absent"))) == 404
    monkeypatch.setattr(queries, "MAX_SECONDS", 0.2)
    endless = "SELECT sum(hash(range)) FROM range(10_000_000_000)"
    assert asyncio.run(status_of(lambda connection: connection.execute(endless).fetchall())) == 504


def test_an_empty_store_shows_a_span_that_fills_it_and_verification_is_dated(receiver):
    with console_on(receiver.data) as console:
        command = unescape(re.search('id="first-span">(.*?)</pre>', console.page("/").html, re.DOTALL)[1])
        text = console.verified()
        assert "verified as of" in text
        assert "a wholly replaced store would pass" in text
        assert "The lake, from which the other pages read, was not checked" in text
        assert "not checked" not in text.partition("Newest checkpoint")[2]

        assert receiver.post(shlex.split(command)[-1].encode(), "application/json").status == 200
        receiver.settle()
        assert "POST deploy.example:443/v1/releases" in console.page("/").text
        assert "added since the last verification, and not checked" in console.page("/journal").text


def test_damage_and_a_lagging_lake_show(store, tmp_path):
    data = shutil.copytree(store, tmp_path / "data")
    (tmp_path / "key").write_text(cli("keys", "public", "--data", data).stdout)
    with console_on(data, "--", "--key", tmp_path / "key", "--lake") as console:
        text = console.verified()
        assert "verified as of" in text
        assert "wholly replaced" not in text
        assert "was not checked" not in text

        (data / "wal" / "9999999999.wal").touch()
        os.utime(data / "wal" / "9999999999.wal", (0, 0))
        os.utime(data / "journal" / "checkpoint", (0, 0))
        warning = console.page("/run/bundle", 409, id="run_release")
        assert "had not reached the lake" in warning.text
        assert console.get(*warning.links("anyway")).content.startswith(b"PK")

        [segment] = data.glob("journal/*.jsonl")
        segment.write_bytes(segment.read_bytes().replace(b"deploy-token", b"others-token"))
        assert console.post("/journal").status_code == 303
        text = console.verified()
        assert "FAILED as of" in text
        assert "First bad sequence" in text
        assert console.get("/live").json()["verification"]["result"] == "FAILED"
