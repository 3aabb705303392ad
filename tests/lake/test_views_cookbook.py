"""Runs each query of docs/cookbook.md on one bad afternoon."""

import re

import pytest

from sealspan.journal.approvals import Policy, Rule
from sealspan.journal.housekeeping import draft_of
from tests.support.graph import Work, approval, declared, deliver, flatten, http, tool
from tests.support.otlp import open_store
from tests.support.receiver import query
from tests.support.tools import ROOT

RECIPES = re.findall(r"^```sql\n(.*?)^```", (ROOT / "docs" / "cookbook.md").read_text(encoding="utf-8"), re.S | re.M)
PROD = {"action.host": "prod.example", "action.credential_ref": "ops-deploy"}
# For each recipe, the first columns of its rows.
ANSWERS = [
    [("run_release", "local", 1), ("run_cleanup", "local", 1)],
    [("prod.example", 443, 3)],
    [("act_purge", "POST prod.example:443", "sent")],
    [("act_deploy", "run_release")],
    [("act_deploy", "release-approver", "approved", "declared")],
    [("act_purge", "approval_missing")],
    [("prod.example", "ops-deploy", ["publish_release", "deploy"], 1)],
    [("act_deploy", "prod.example", "publish_release")],
    [("act_deploy", "publish_release reported success, but POST prod.example:443 ended in HTTP 500")],
    [("model.example", "model_call", "run_release"), ("prod.example", "action", "run_release")],
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    release = Work("release", {"root_run_id": "run_release"})(
        Work("chat", {"gen_ai.operation.name": "chat"})(http("https://model.example/v1/chat")),
        tool("publish_release", {"gen_ai.tool.call.arguments": '{"environment": "staging"}'})(
            tool("deploy", failed=True)(
                approval("act_deploy"),
                declared("act_deploy", "timeout", PROD),
                declared("act_deploy", "completed", PROD | {"outcome.http_status": 500}),
            )
        ),
    )
    cleanup = Work("cleanup", {"root_run_id": "run_cleanup"})(tool("purge")(declared("act_purge", "sent", PROD)))
    probe = Work("probe", {"root_run_id": "run_probe"})(http("https://prod.example/health", "GET"))
    with open_store(data := tmp_path_factory.mktemp("cookbook")) as store:
        store.append_records([draft_of("policy", Policy(rules=(Rule(credentials=("ops-*",)),)))])
        deliver(store, flatten(release, cleanup, probe))
    return data


@pytest.mark.parametrize(("recipe", "answer"), list(zip(RECIPES, ANSWERS, strict=True)), ids=range(1, 11))
def test_recipe(data, recipe, answer):
    assert [tuple(row.values())[: len(answer[0])] for row in query(data, recipe)] == answer
