"""Whether the time that redaction takes grows in line with the input, on texts made of near misses."""

import time

from bench.report import heading, row
from sealspan_processors.redact import RedactionRules, Redactor

# Each is repeated to fill a value: openings that never close, and matches that never stop.
AWKWARD = (
    "a", "1", " ", "'", '"', "\\", "/", "@", "?", "(", "%25", "\\n", "\n", "a@", "a:b@c", "a.", "/a", "?a=", "://",
    "a://b:", "password", "password=", "password: ", 'password="', "password={", "password:\n ", "key=a", 'key="',
    "key=(", "key=", "--password ", "-key ", "<password>", "<key ", "password is ", "password '", "token a", "token_",
    "key ", '"key",', "Bearer ", "Basic ", "Basic a", "eyJ", "sk-", "-----BEGIN PRIVATE KEY", "4111 ", "Cookie: a",
    "Authorization: A ", "curl ", "curl -u ", "sshpass -p ", "htpasswd -b ", "| a ", "SELECT ", "SELECT '",
    "SELECT $a$", "'SELECT ", "/*", "GET /", " /aaaaaaaaaaaaaaaaaaaa", "Key (", "dup key: ", "Duplicate entry '",
    '"content":"', "[REDACTED:", "pin:1=",
    '"role":"user"}"content":[', '{"content":[', "role='user'content=[", "YWFh", "YWFhYWFhYWFhYWFh ",
)  # fmt: skip


def growth() -> None:
    redactor = Redactor(RedactionRules(), b"bench")

    def milliseconds(key: str, unit: str, length: int) -> float:
        pairs, start = [(key, unit * (length // len(unit)))], time.process_time()
        redactor.attributes(pairs)
        return (time.process_time() - start) * 1e3

    heading(f"{len(AWKWARD)} awkward texts, under the key", "Slowest at 160 KB, ms", "Steepest growth from 16 KB")
    for key in ("note", "url.full", "db.statement"):
        times = [
            [min(milliseconds(key, unit, size) for _ in range(3)) for size in (16_000, 160_000)] for unit in AWKWARD
        ]
        steepest = max(large / max(small, 0.5) for small, large in times)
        row(f"`{key}`", f"{max(large for _, large in times):.0f}", f"{steepest:.0f}x")
