import pytest

from sealspan.boundary import BoundaryError
from sealspan.boundary.endpoint import find_endpoint

OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.mark.parametrize(
    ("variables", "address", "secure"),
    [
        ({}, "127.0.0.1:4317", False),
        ({f"{OTLP}ENDPOINT": "http://audit.example.com:9000"}, "audit.example.com:9000", False),
        ({f"{OTLP}ENDPOINT": "https://audit.example.com"}, "audit.example.com:443", True),
        ({f"{OTLP}ENDPOINT": "audit.example.com:4317"}, "audit.example.com:4317", True),
        ({f"{OTLP}ENDPOINT": "audit.example.com:4317", f"{OTLP}INSECURE": "TRUE"}, "audit.example.com:4317", False),
        ({f"{OTLP}ENDPOINT": "a:1", f"{OTLP}TRACES_ENDPOINT": "http://b:4318/v1/traces"}, "b:4317", False),
        ({f"{OTLP}ENDPOINT": "a:1", "SEALSPAN_ENDPOINT": "[::1]:4318"}, "[::1]:4318", False),
    ],
)
def test_the_standard_variables_name_the_receiver(monkeypatch, variables, address, secure):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    endpoint = find_endpoint()
    assert (str(endpoint), endpoint.tls is not None) == (address, secure)


def test_the_token_comes_from_the_headers_and_is_not_shown(monkeypatch):
    monkeypatch.setenv(f"{OTLP}HEADERS", "x-team=a, Authorization=Bearer%20s3cret==")
    assert find_endpoint().authorization == "Bearer s3cret=="
    assert "s3cret" not in repr(find_endpoint())
    monkeypatch.setenv("SEALSPAN_TOKEN", "other\n")
    assert find_endpoint().authorization == "Bearer other"


@pytest.mark.parametrize("address", ["host:port", "ftp://host", "http://", "[::1"])
def test_a_bad_address_is_named(address):
    with pytest.raises(BoundaryError, match="HOST:PORT"):
        find_endpoint(address)


def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(BoundaryError, match=r"ca\.pem"):
        find_endpoint("https://audit.example.com", ca_file=tmp_path / "ca.pem")
