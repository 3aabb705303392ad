"""References to secrets are shown to an approver, and what only looks like one is not."""

import json

import pytest

from tests.support.redaction import redactor

VOLUME = {"secretName": "prod-tls", "defaultMode": 420, "items": [{"key": "tls.crt", "path": "cert.pem"}]}


@pytest.fixture(params=[{"separators": (",", ":")}, {}, {"indent": 2}], ids=["compact", "spaced", "indented"])
def as_json(request):
    return lambda value: json.dumps(value, **request.param)


@pytest.mark.parametrize(
    "body",
    [
        {"volumes": [{"secret": VOLUME, "name": "tls"}]},
        {"sources": [{"secret": {"name": "prod-db", "optional": True}}]},
        {"imagePullSecrets": [{"name": "registry"}, {"name": "mirror"}], "replicas": 2},
        {"secret": {"secretName": "prod-tls"}, "url": "/a%20b"},
    ],
)
def test_a_reference_to_a_secret_is_shown(as_json, body):
    assert redactor().for_approver(as_json(body)) == as_json(body)


@pytest.mark.parametrize(
    "body",
    [
        {"secret": {"secretName": "prod-tls", "value": "walnut"}},
        {"secret": {"name": "prod-tls", "key": "walnut"}},
        {"secret": {"name": {"value": "walnut"}}},
        {"secrets": [{"name": "a"}, "walnut"]},
        {"secret": {"name": "walnut@example.com"}},
        {"secret": {"name": "password=walnut"}},
        {"password": {"name": "walnut"}},
        {"credentials": {"secret": {"name": "walnut"}}},
        {"kind": "Secret", "data": {"secretName": "walnut"}},
    ],
)
def test_anything_more_than_a_reference_stays_masked(as_json, body):
    assert "walnut" not in redactor().for_approver(as_json(body))


@pytest.mark.parametrize("key", ["imagePullSecrets", "name"])
def test_a_users_rule_masks_a_reference(key):
    own = redactor(mask_keys=(key,))
    assert "walnut" not in own.for_approver('{"imagePullSecrets": [{"name": "walnut"}]}')


@pytest.mark.parametrize(
    ("key", "is_shown"),
    [("secretName", True), ("secret_name", True), ("tlsSecretRef", True), ("secret_id", False), ("username", False)],
)
def test_a_write_to_a_store_of_secrets_shows_which_secret(key, is_shown):
    shown = redactor().for_approver(json.dumps({key: "prod-db", "value": "walnut"}), is_of_secrets=True)
    assert ("prod-db" in shown, "walnut" in shown) == (is_shown, False)
