from datetime import UTC, datetime, timedelta

import pytest

from sealspan.config import ConfigError, load_config
from sealspan.errors import SealspanError
from sealspan.times import parse_moment


def load(tmp_path, content):
    (tmp_path / "sealspan.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(tmp_path / "sealspan.toml")


def test_a_file_saved_on_windows_with_paths_beside_it(tmp_path):
    text = '[receiver]\nhttp = "[::1]:80"\n[journal]\nkey_file = "k/a.key"\n[retention]\nlake = "1w 2d"\n\n'
    config = load(tmp_path, "\ufeff" + text.replace("\n", "\r\n"))
    assert (config.receiver.http.host, config.receiver.http.port) == ("::1", 80)
    assert config.journal.key_file == tmp_path / "k/a.key"
    assert config.retention.lake == timedelta(days=9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[reciever]", "unknown key reciever; did you mean receiver?"),
        ("[inference]\nhost = []", "unknown key inference.host; did you mean hosts?"),
        ("[tls]\nzzz = 1", "unknown key tls.zzz; the keys here are cert_file, key_file, client_ca_file"),
        ('[[access.callers]]\nname = "a"\nright = []', "unknown key access.callers[0].right; did you mean rights?"),
        ('[receiver]\nmax_request_mib = "64"', "receiver.max_request_mib: Expected `int`, got `str`"),
        ('[receiver]\ngrpc = "http://localhost:4317"', "receiver.grpc: 'http://localhost:4317' is not an address"),
        ("[retention]\nlake = 30", "retention.lake: Expected text in quotes"),
        ('[retention]\nlake = "3 months"', "retention.lake: '3 months' is not a length of time"),
        ('[retention]\njournal = "30d"', "retention: spans are proven by seals"),
        ('[inference]\nchannels = ["smtp"]', "inference.channels[0]: Invalid enum value 'smtp'; the choices are"),
        ('[inference]\nhosts = ["https://api.example"]', "inference.hosts[0]: Expected a host with no scheme"),
        ('[[approvals.rules]]\nmethods = ["GET /"]', "approvals.rules[0].methods[0]: Expected an HTTP method"),
        ('[journal]\norigin = "my audit"', "journal.origin: Expected up to 128 ASCII characters, no space"),
        ('[[access.callers]]\nname = "a"\ntoken_sha256 = "x"', "token_sha256: Expected 64 lower-case hex digits"),
        ('[[access.callers]]\nname = "a"\nrights = ["all"]', "the choices are approve"),
        ('[forward.headers]\n"a b" = "c"', "forward.headers: Expected a header's name"),
        ('[forward.headers]\na = {enb = "c"}', "did you mean env?"),
        ("[receiver]\n\ngrpc = 127.0.0.1", "line 3"),
        ("[receiver]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, content, message):
    with pytest.raises(ConfigError) as error:
        load(tmp_path, content)
    assert message in str(error.value)
    assert "sealspan.toml" in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T08:30",
        "2026-03-14 08:30:00",
        " 2026-03-14t08:30:00z",
        "2026-03-14T09:30+01:00",
        "2026-03-14 08:30 UTC",
    ],
)
def test_moments_with_or_without_a_zone(text):
    assert parse_moment(text) == datetime(2026, 3, 14, 8, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["90m", "1h30m", "1.5 hours ago", "-90min"])
def test_moments_back_from_now(text):
    before = datetime.now(UTC)
    assert before <= parse_moment(text) + timedelta(minutes=90) <= datetime.now(UTC)


@pytest.mark.parametrize("text", ["", "01/02/2026", "90", "2h later", "999999999w"])
def test_an_unclear_moment_is_refused(text):
    with pytest.raises(SealspanError, match="is not a time"):
        parse_moment(text)
