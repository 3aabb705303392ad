import json

import pytest

from sealspan_processors.redact import RedactionRules, Redactor

REDACTOR = Redactor(RedactionRules(), b"key")
MASK = "[REDACTED:secret]"
MANIFEST = """\
kind: ConfigMap
data:
  pool: small
---
apiVersion: v1
data:
  dsn: {0}
  app.conf: |
    {1}

    {2}
kind: Secret
metadata:
  name: db
"""


def secret(first, second):
    return {"data": {"dsn": first}, "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"a/b": second}}


@pytest.mark.parametrize("written", [json.dumps, repr, lambda value: json.dumps(json.dumps(value, indent=2))])
def test_every_value_of_a_secrets_data_goes_and_its_keys_stay(written):
    assert REDACTOR.text(written(secret("d2FsbnV0", "hazel: nut}"))) == written(secret(MASK, MASK))


@pytest.mark.parametrize("written", [str, json.dumps, lambda text: text.replace("\n", "\r\n")])
def test_in_yaml_only_the_secrets_own_document_is_masked(written):
    sent = MANIFEST.format("d2FsbnV0", "hazel: nut", "pecan")
    assert REDACTOR.text(written(sent)) == written(MANIFEST.format(MASK, MASK, MASK))


def test_other_data_stays():
    text = json.dumps({"kind": "SecretStore", "data": {"pool": "small"}})
    assert REDACTOR.text(text) == text
