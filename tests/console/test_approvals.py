import msgspec
import pytest

from sealspan.console.pages import exact
from tests.console.support import ask, console_on


def shown_digest(approver, request_id):
    [digest] = approver.page(f"/approvals/{request_id}").values("value", name="shown")
    return digest


def test_the_page_shows_every_field_that_is_signed(approver, audit, executor, site):
    request_id = ask(executor, site, json={"name": "<b>"})
    page = approver.page(f"/approvals/{request_id}")
    with audit.approvals() as approvals:
        shown = approvals.find(request_id).shown
    fields = msgspec.to_builtins(shown)
    assert set(page.values("data-field")) == set(fields)
    for value in fields.values():
        assert all(str(part) in page.text for part in (value if isinstance(value, tuple) else [value]))

    form = {"shown": shown_digest(approver, request_id), "attempts": "2", "valid_for": "90s"}
    assert approver.post(f"/approvals/{request_id}", decision="approve", **form).status_code == 303
    [decision] = audit.bodies(shown.action_id, "approval")
    assert f'"shown":"{shown.digest()}"' in decision["approval"]["note"]
    assert '"attempts":2' in decision["approval"]["note"]
    assert approver.post(f"/approvals/{request_id}", decision="revoke", **form).status_code == 303
    assert audit.status(request_id) == "revoked"
    assert request_id not in approver.page("/approvals").html
    assert request_id in approver.page("/approvals?all").html


def test_nothing_else_gets_signed(approver, audit, executor, site):
    first, second = ask(executor, site, "first"), ask(executor, site, "second")
    form = {"decision": "approve", "shown": shown_digest(approver, first), "attempts": "1", "valid_for": "1m"}
    with audit.approvals() as approvals:
        action_id = approvals.find(first).shown.action_id

    assert approver.post(f"/approvals/{second}", **form).status_code == 409
    assert approver.post(f"/approvals/{action_id}", **form).status_code == 404
    assert approver.post(f"/approvals/{first}", **form, form_token="").status_code == 403
    for change, advice in [
        ({"attempts": "many"}, "a whole number"),
        ({"attempts": "0"}, "between 1 and 100"),
        ({"valid_for": "2h"}, "at most 1:00:00"),
        ({"decision": "maybe"}, "approve, deny or revoke"),
    ]:
        assert advice in approver.post(f"/approvals/{first}", **form | change).text
    assert (audit.status(first), audit.status(second), site.received()) == ("pending", "pending", [])

    assert approver.post(f"/approvals/{first}", **form | {"decision": "deny"}).status_code == 303
    assert approver.post(f"/approvals/{first}", **form).status_code == 409
    assert (audit.status(first), audit.status(second)) == ("denied", "pending")


def test_a_receiver_that_is_down_is_named(receiver, approver_key):
    receiver.stop()
    with console_on(receiver.data, "--approver-key", approver_key, "--endpoint", receiver.grpc) as console:
        assert "Check that `sealspan serve` is running" in console.page("/approvals").text
        assert "requests" not in console.get("/live").json()


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<b>é\\n", "&lt;b&gt;é\\n"),
        ("a\nb", "a<mark>\\n</mark>\nb"),
        ("\u202e\x1b", "<mark>\\u202e</mark><mark>\\x1b</mark>"),
        ("\u200d\xad\xa0", "<mark>\\u200d</mark><mark>\\xad</mark><mark>\\xa0</mark>"),
        ("\U000e0041\ufe0f\u3164", "<mark>\\U000e0041</mark><mark>\\ufe0f</mark><mark>\\u3164</mark>"),
    ],
)
def test_every_character_shows(text, html):
    assert exact(text) == html
