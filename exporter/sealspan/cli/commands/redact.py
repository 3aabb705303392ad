import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from sealspan.cli.options import config_option, format_option
from sealspan.errors import SealspanError
from sealspan.text import printable


@click.command("redact")
@config_option
@format_option
@click.option("--changed", is_flag=True, help="Show only what redaction changed.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
def command(config_file: Path | None, output_format: str, changed: bool, files: tuple[Path, ...]) -> None:
    """Show the spans of OTLP files as they would be stored. Nothing is written.

    Takes the same files as `import`. Use it to try the [redaction] rules of a config file.
    """
    from sealspan.cli.output import print_rows
    from sealspan.config import load_config
    from sealspan.receiver.preview import FIELDS, Preview

    preview = Preview(load_config(config_file))
    spans = (span for path in files for span in preview.spans(path) if not changed or span["redaction"] == "redacted")
    if output_format == "table":
        for span in spans:
            _print_span(span, changed)
    else:
        print_rows(FIELDS, (list(span.values()) for span in spans), output_format)

    counts = preview.statuses
    summary = f"spans: {counts['redacted']} redacted, {counts['clean']} clean, {counts['rejected']} rejected"
    markers = ", ".join(f"{count} {rule}" for rule, count in preview.rules.most_common())
    for line in (f"{summary}; markers: {markers or 'none'}", *preview.problems):
        click.echo(printable(line), err=True)
    if count := len(preview.problems):
        raise SealspanError(f"{count} {'part' if count == 1 else 'parts'} of the input could not be read")


def _print_span(span: dict[str, Any], only_changed: bool) -> None:
    from sealspan_processors.span import MARKER_PREFIX

    trace_id, span_id, name, redaction, *_ = span.values()
    lines = [line for field, value in list(span.items())[4:] if value for line in _lines(field, value)]
    shown = [f"  {line}" for line in lines if not only_changed or MARKER_PREFIX in line]
    click.echo("\n".join(map(printable, [f"{name}  ({redaction}, trace {trace_id}, span {span_id})", *shown, ""])))


def _lines(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _lines(f"{path}.{key}", member)
    elif isinstance(value, list) and any(isinstance(member, dict) for member in value):
        for index, member in enumerate(value):
            yield from _lines(f"{path}[{index}]", member)
    else:
        yield f"{path} = {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
