"""Coverage-guided fuzzing of OTLP/JSON: python -m tests.fuzz.fuzz_otlp_json -max_total_time=60

Any body is either refused as malformed, or gives spans that can be stored and records that can be journaled.
"""

import json

import atheris

with atheris.instrument_imports(include=["sealspan_processors"]):
    from sealspan_processors.canonical import canonical
    from sealspan_processors.errors import MalformedRequestError
    from sealspan_processors.infer import InferenceRules
    from sealspan_processors.otlp_json import decode_json_request
    from sealspan_processors.pipeline import Pipeline
    from sealspan_processors.span import encode_span
    from tests.support.redaction import redactor

from tests.fuzz.running import fuzz
from tests.support.otlp import CAPTURES, CASES

PIPELINE = Pipeline(redactor(), InferenceRules())


def check(body):
    try:
        request = decode_json_request(body)
    except MalformedRequestError:
        return
    batch = PIPELINE.process(request, "fuzz")
    sent = sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans)
    assert len(batch.spans) + batch.rejected == sent
    assert list(map(encode_span, batch.spans)) == b"".join(batch.blocks).splitlines()
    for _, _, record in batch.evidence:
        assert record == canonical(json.loads(record))


def seeds():
    """One small request for each span of the samples."""
    for path in (path for path in [*CASES, *CAPTURES] if path.suffix == ".json"):
        for group in json.loads(path.read_bytes()).get("resourceSpans", ()):
            for span in (span for scope in group.get("scopeSpans", ()) for span in scope.get("spans", ())):
                request = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
                yield json.dumps(request, separators=(",", ":")).encode()


if __name__ == "__main__":
    fuzz(check, seeds(), max_len=2048)
