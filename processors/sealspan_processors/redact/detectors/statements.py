"""Literals in database statements, and in the errors that quote them."""

import re

from sealspan_processors.redact.extents import bracketed_end, quoted, quoted_end
from sealspan_processors.redact.names import words
from sealspan_processors.redact.scan import Detector, Scan, following
from sealspan_processors.redact.shapes import is_generated, is_random

_RULE = "sql"
_SQL_TOKEN = re.compile(
    r"""(?P<comment>--[ \t][^\r\n]*+|/\*(?:[^*]++|\*(?!/))*+)"""
    r"""|(?P<string>(?<!\\)\\{0,31}+')"""
    r"""|(?P<double>(?<!\\)\\{0,31}+")"""
    r"""|(?P<dollar>(?<![\w$])\$(?:[A-Za-z_]\w{0,30})?\$)"""
    r"""|(?P<number>(?<![\w$?:@.#-])-?\d(?:[\w.]++|[:-](?=[\da-f]))*+)"""
    r"""|(?P<list>\b(?i:values|in|call)\b)|(?P<clause>\b(?i:select|from|on|returning|where|order|group)\b)"""
)
_APOSTROPHE = re.compile(r"(?<=[a-z]{2})\\*'(?:[stdm]|ll|re|ve)\b(?!\\*')")
_COMPARED = re.compile(r"(?i)(?:[=<>]|\b(?:i?like|by|password|between|then|else))\s*$")
_SORTED = re.compile(r"(?i)(?:order|group|partition) by\s*$")
_COUNT = re.compile(r"(?i)(?:\b(?:limit|offset|top|first|next)|(?:char|decimal|numeric|binary) ?\()\s*$")
_IDENTIFIER = re.compile(r"""[\w $]{1,128}+\\*+"(\.)?""")


def statement(scan: Scan) -> None:
    """Mask the literals of a text that is known to be a statement, in whichever language."""
    text = scan.text
    if _DOCUMENT.match(text):
        _document(scan)
    elif (command := _COMMAND.match(text)) and command[1].upper() in _KEY_VALUE_COMMANDS and not _SQL_SET.match(text):
        _key_value_commands(scan)
    else:
        _sql(scan, 0, len(text), is_certain=True)
        if "\\'" in text:  # Dialects disagree on whether a backslash escapes, so mask under both readings.
            literal = Scan(text.replace("\\", "/"), scan.names, strict=True)
            _sql(literal, 0, len(text), is_certain=True)
            scan.cuts += literal.cuts


def _sql(scan: Scan, position: int, end: int, *, is_certain: bool) -> int:
    text, in_list = scan.text, False
    while token := _SQL_TOKEN.search(text, position, end):
        start, position = token.span()
        kind = token.lastgroup
        if kind in ("list", "clause"):
            in_list = kind == "list"
        elif kind == "string":
            if not is_certain and _APOSTROPHE.match(text, start):
                continue
            closing = quoted_end(text, position, "'", position - start - 1)
            position = scan.cut(position, closing, _RULE) + position - start
        elif kind == "dollar":
            closing = text.find(token[0], position)
            position = scan.cut(position, len(text) if closing < 0 else closing, _RULE) + len(token[0])
        elif kind != "comment":
            before = scan.before(start, 20)
            is_value = bool(_COMPARED.search(before) and not _SORTED.search(before)) or (
                in_list and before.rstrip().endswith(("(", ","))
            )
            if kind == "double":
                position = _double_quoted(
                    scan, start, position, is_value or (is_certain and before.rstrip().endswith(":"))
                )
            elif (is_certain or is_value) and len(token[0]) > 1 and not _COUNT.search(before):
                scan.cut(start, position, _RULE)
    return max(position, end)


def _double_quoted(scan: Scan, start: int, content: int, is_value: bool) -> int:
    """An identifier in standard SQL, but a string to MySQL and SQLite: its place decides."""
    identifier = _IDENTIFIER.match(scan.text, content)
    if is_value and not (identifier and identifier[1]):
        closing = quoted_end(scan.text, content, '"', content - start - 1)
        return scan.cut(content, closing, _RULE) + content - start
    return identifier.end() if identifier else content


_DOCUMENT = re.compile(r"\s*+(?:[{\[]|db\.[\w.]++\(|\w++ \{(?=\s*+[\"']))")
_DOCUMENT_TOKEN = re.compile(r"""["']|(?<![\w.$-])-?\d[\d.]++""")
_KEY_END = re.compile(r"""["']\s*+(?::|=>)""")
_NAMES_COLLECTION = re.compile(
    r"""["'](?:find|insert|update|delete|aggregate|count|distinct|findAndModify|collection|\$db|_index)"""
    r"""["'] ?: ?["']\Z"""
)


def _document(scan: Scan) -> None:
    """MongoDB, Elasticsearch and the like: field names and the collection stay."""
    text, position = scan.text, 0
    while token := _DOCUMENT_TOKEN.search(text, position):
        if token[0] not in "\"'":
            position = scan.cut(*token.span(), _RULE)
            continue
        end = quoted_end(text, token.end(), token[0])
        if not _KEY_END.match(text, end) and not _NAMES_COLLECTION.search(scan.before(token.end(), 24)):
            scan.cut(token.end(), end, _RULE)
        position = end + 1


_COMMAND = re.compile(r"[ \t]*+([A-Za-z.]++)(?:[ \t]++(\S++))?[ \t]*+([^\r\n]*+)\s*+")
_SQL_SET = re.compile(
    r"(?i)\s*+set\s++(?:(?:local |session |global )?[\w.@]++\s*+(?:=|to )|password for |names |transaction |time zone )"
)
_KEYLESS_COMMANDS = words("AUTH HELLO ECHO EVAL MIGRATE")
_KEY_VALUE_COMMANDS = _KEYLESS_COMMANDS | words("""
    SET SETEX SETNX PSETEX GETSET MSET MSETNX APPEND SETRANGE HSET HSETNX HMSET LPUSH RPUSH LPUSHX RPUSHX LSET LINSERT
    LREM SADD SREM SISMEMBER ZADD ZREM ZSCORE XADD PFADD GEOADD PUBLISH SPUBLISH EVALSHA FCALL CONFIG ACL RESTORE
    JSON.SET MULTI GET HGET DEL EXPIRE INCR EXISTS ADD CAS
""")
_PLACEHOLDERS = re.compile(r"(?:[?*]++ ?)++|\[\d++ other arguments\]")


def _key_value_commands(scan: Scan) -> None:
    """Redis and Memcached, one command a line: the command and its key stay."""
    position = 0
    while command := _COMMAND.match(scan.text, position):
        position = command.end()
        if not command[2]:
            continue
        if is_generated(last_part := command[2].rpartition(":")[2]):
            scan.cut(command.end(2) - len(last_part), command.end(2), _RULE)
        start = command.start(2 if command[1].upper() in _KEYLESS_COMMANDS else 3)
        arguments = scan.text[start : command.end(3)].rstrip()
        if arguments and not _PLACEHOLDERS.fullmatch(arguments):
            position = start  # A value may hold line breaks, so what follows cannot be told from it.
            break
    scan.cut(position, len(scan.text), _RULE)


_STATEMENT_LINES = re.compile(
    r"""[^\r\n\f]*+(?:[\r\n]++[ \t]*+(?:[(')]|(?i:from|where|and|or|set|values|join|left|inner|on|having|with)\b"""
    r"""|\w++ ?=)[^\r\n\f]*+)*+"""
)
_VALUE_IS_DUE = re.compile(r"(?i)(?:[=<>(,]|like)\s*$")
_OPENED_BY = re.compile(r"""(?:^|[\s(\[=:,])[bfru]?(\\{0,31})("{3}|["'`])\s*$""")


def _quoted_statement(scan: Scan, start: int, _end: int) -> int:
    opening = _OPENED_BY.search(scan.before(start, 40))
    end = quoted_end(scan.text, start, opening[2], len(opening[1])) if opening else start
    # A statement that seems to stop where a value is due was put in quotes with no escaping.
    if not opening or _VALUE_IS_DUE.search(scan.before(end, 8)):
        end = scan.end_of(_STATEMENT_LINES, end)
    return _sql(scan, start, end, is_certain=False)


def _quoted_value(scan: Scan, _start: int, end: int) -> int:
    if scan.text.startswith(("(", "{", "["), end):
        closing = bracketed_end(scan.text, end)
        return scan.cut(end + 1, closing - (scan.text[closing - 1] in ")}]"), _RULE)
    content = quoted(scan.text, end)
    if content and scan.text[content[0] : content[1]] not in _KEYWORDS:
        return scan.cut(*content, _RULE)
    return end


def _unknown_column(scan: Scan, _start: int, end: int) -> int:
    """A literal in the wrong quotes, or in none, is reported as a column."""
    name_end = scan.end_of(_COLUMN, end)
    return scan.cut(end, name_end, _RULE) if is_random(scan.text[end:name_end]) else name_end


_COLUMN = re.compile(r"[\w-]*+")
_KEYWORDS = words("SELECT FROM WHERE AND OR ORDER GROUP SET VALUES INTO JOIN ON AS LIMIT TABLE ( ) , ; =")
_TABLE = r"""[\w.\\"`\[\]]+"""
_STATEMENT_START = (
    rf"\b(?:SELECT |INSERT (?:OR \w+ |IGNORE )?INTO |(?:REPLACE|MERGE|UPSERT) INTO |DELETE FROM |UPDATE {_TABLE} SET\b"
    rf"|WHERE {_TABLE} ?(?:=|LIKE|IN )|VALUES ?\(|CALL \w+\("
    rf"|(?i:insert into {_TABLE} ?(?:\(|values)|update {_TABLE} set {_TABLE} ?=|select \* from "
    rf"|where {_TABLE} ?(?:=|like) ?\\*'"
    rf"|from {_TABLE}(?: \w+)? where |(?:create|alter) (?:user|role|login) \S+ (?:with|identified|password)))"
    r"|\bLINE \d+: "
)
_BEFORE_QUOTED_VALUE = (
    r"(?:at or|syntax|Error:|error:|ERROR:) near |(?m:^)near |unrecognized token: |after the character string "
    r"|invalid input (?:syntax|value) for [\w .]+: |malformed \w+ literal: |out of range: |for query argument \$\d+: "
    r"|(?:Incorrect|incorrect|Truncated) (?:\w+ )?value: |converting the \w+ value |parameters?:? \$\d+ = "
    r"|duplicate key value is |Failing row contains |dup key: |\[parameters: |Key \([^\r\n=]*\)="
)

DETECTORS = (
    Detector(_STATEMENT_START, _quoted_statement, strict_only=True),
    Detector(_BEFORE_QUOTED_VALUE, _quoted_value, strict_only=True),
    Detector(r"""Unknown column \\*'|no such column: \\*"?|\bcolumn \\*\"""", _unknown_column, strict_only=True),
    following(_RULE, r"(?m:^)params: ", r"""[^\r\n"]*+""", strict_only=True),
    # These servers do not escape what they quote, so only their next words show where it ends.
    following(_RULE, r"""Duplicate entry \\*'""", r"(?s).*?(?=\\?' for key|\Z)", strict_only=True),
    following(_RULE, r"""to use near \\*'""", r"(?s).*?(?=\\?' at line \d|\Z)", strict_only=True),
    following(_RULE, r"""near \\*"\\*\'""", r"""(?s).*?(?=\\?'?\\?"(?:: syntax error|\s|$)|\Z)""", strict_only=True),
    following(_RULE, r"with args beginning with: ", r"""[^\r\n"]*+""", strict_only=True),
    following(_RULE, r"Command # \d+ \(\w+ ", r"[^\r\n]*?(?=\) of pipeline|[\r\n]|\Z)", strict_only=True),
    Detector(r"(?i:identified (?:with \w+ )?(?:by|as)) ", _quoted_value),
)
