import traceback

import pytest

from sealspan.boundary import Credential, CredentialError


@pytest.mark.parametrize(
    ("pattern", "destination", "allowed"),
    [
        ("api.example.com", ("https", "API.example.com.", 443), True),
        ("api.example.com", ("ssh", "api.example.com", 22), True),
        ("api.example.com", ("https", "api.example.com", 8443), False),
        ("api.example.com", ("http", "api.example.com", 80), False),
        ("api.example.com", ("https", "api.example.com.example.net", 443), False),
        ("api.example.com:8443", ("https", "api.example.com", 8443), True),
        ("api.example.com:*", ("https", "api.example.com", 8443), True),
        ("http://legacy.example.com/", ("http", "legacy.example.com", 80), True),
        ("https://api.example.com", ("ssh", "api.example.com", 443), False),
        ("*.example.com", ("https", "a.b.example.com", 443), True),
        ("*.example.com", ("https", "notexample.com", 443), False),
        ("*.example.com", ("https", "example.com", 443), False),
        ("[::1]:8080", ("http", "::1", 8080), True),
    ],
)
def test_hosts(pattern, destination, allowed):
    assert Credential("token", env="UNUSED", hosts=[pattern]).may_reach(*destination) is allowed


@pytest.mark.parametrize(
    "hosts", [[], ["*"], ["api.*.com"], ["example.com/v1"], ["example.com:x"], ["ftp://example.com"]]
)
def test_a_host_that_cannot_be_meant_is_refused(hosts):
    with pytest.raises(CredentialError, match="host"):
        Credential("token", env="UNUSED", hosts=hosts)


@pytest.mark.parametrize("saved", [b"s3cret", b"s3cret\n", b"\xef\xbb\xbfs3cret\r\n\r\n"])
def test_a_file_is_read_as_people_save_it(tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    assert Credential("token", file=tmp_path / "token", hosts=["example.com"]).reveal() == "s3cret"


def test_the_value_is_read_afresh_and_never_shown(monkeypatch):
    credential = Credential("token", env="DEPLOY_TOKEN", hosts=["example.com"])
    with pytest.raises(CredentialError, match="DEPLOY_TOKEN: it is empty or unset"):
        credential.reveal()
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cret")
    assert credential.reveal() == "s3cret"
    assert "s3cret" not in repr(credential) + repr(vars(credential))


def test_a_failing_source_is_not_quoted():
    def read():
        raise ValueError("cannot parse s3" + "cret")

    with pytest.raises(CredentialError, match="ValueError") as caught:
        Credential("token", read=read, hosts=["example.com"]).reveal()
    assert caught.value.__context__ is None
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))
