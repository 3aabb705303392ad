"""Programs that take a secret after a flag too short to say so, or from a pipe."""

import re

from sealspan_processors.redact.extents import GAP, argument
from sealspan_processors.redact.scan import MEMBER_BREAK, Detector, Scan

_RULE = "secret"
# One command: up to a line break that is not continued, a pipe, or the next command.
_COMMAND = re.compile(r"""(?:[^\r\n|;&\\]++|\\\r*+\n|\\|[|;&](?![ |&]))*+""")
_ARGUMENT_START = r"""(?P<opening>[ \t\f"'])"""


def _program(names: str, flags: str, *, attached_only: bool = False, after: str = "", once: bool = False) -> Detector:
    """Mask the argument of `flags`, or only the part of it that follows `after`."""
    gap = "" if attached_only else rf"(?P<gap>{GAP}|=)?"
    find_flag = re.compile(rf"{_ARGUMENT_START}(?:{flags}){gap}").search

    def find(scan: Scan, _start: int, end: int) -> int:
        text, position = scan.text, end - 1
        command_end = scan.end_of(_COMMAND, end)
        while flag := find_flag(text, position, command_end):
            gap = flag.groupdict().get("gap") or (MEMBER_BREAK if flag["opening"] == MEMBER_BREAK else "")
            start, position = argument(text, flag.end(), gap)
            if after:
                start = text.find(after, start, position) + 1 or position
            if not text.startswith("-", start) or after:
                scan.cut(start, position, _RULE)
            if once:
                break
        return max(position, command_end)

    return Detector(rf"\b(?:{names})(?:\.exe)?{GAP}", find)


_PIPED = re.compile(r"""(?:echo|printf)(?: -n| ["']?%s["']?)? ([^|]{1,256}?) ?\Z""")


def _piped(scan: Scan, start: int, end: int) -> int:
    if echoed := _PIPED.search(scan.text, max(0, start - 300), start):
        scan.cut(*argument(scan.text, echoed.start(1), ""), _RULE)
    return end


_LOGIN = rf"(?:docker|podman|buildah|skopeo|oras|registry|az|oc|cf|nerdctl){GAP}login"

DETECTORS = (
    _program("curl", r"--(?:proxy-)?user\b(?!-)|-[sSfLkvi]{0,5}[uU]", after=":"),
    _program("curl", r"-b", after="="),
    _program("https?|xh", r"-a\b", after=":"),
    _program(r"mysql\w*|mariadb(?:-\w+)?|7z[az]?|unrar|rar", "-p", attached_only=True),
    _program("sshpass", "-p", once=True),
    _program(rf"{_LOGIN}|mongo(?:sh|dump|restore|export|import)?|cqlsh|rabbitmqadmin|cypher-shell|useradd", "-p"),
    _program("(?:redis|valkey)-cli", r"-a\b|(?i:auth)\b"),
    _program("sqlcmd|bcp|osql|isql|zip|unzip|ipmitool|mosquitto_[ps]ub", "-P"),
    _program("ldap(?:search|add|modify|delete|whoami|passwd)", "-w"),
    _program("smbclient|rpcclient", "-U", after="%"),
    _program("openssl", r"-[kK]\b"),
    _program("ssh-keygen", r"-[NP]\b"),
    _program(rf"gh{GAP}secret", r"--body\b|-b\b"),
    _program(rf"create{GAP}secret", "--from-literal", after="="),
    _program(rf"put-parameter|secret{GAP}set", r"--value\b"),
    _program("vault", r"(?:login|unseal)\b(?! [a-z]{1,12}(?![\w.-]))", once=True),
    _program("rabbitmqctl", r"(?:add_user|change_password)[ \f]\S{1,64}+", once=True),
    _program("ConvertTo-SecureString", "(?:-String)?", once=True),
    _program("htpasswd", r"-\w{0,4}b\w{0,4}(?:[ \f][^\s]{1,256}){1,2}(?=[ \f]\S)", once=True),
    _program("sqlplus|expdp|impdp", r"\w{1,64}/", attached_only=True, once=True),
    Detector(r"\| ?(?:sudo -S|(?:sudo )?chpasswd|[\w .:/=$-]*--(?:password-stdin|with-token|stdin))", _piped),
)
