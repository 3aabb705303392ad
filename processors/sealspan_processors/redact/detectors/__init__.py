"""The built-in detectors, one module for each family of secrets."""

from sealspan_processors.redact.detectors import (
    assignments,
    commands,
    kubernetes,
    messages,
    neighbours,
    personal,
    sentences,
    statements,
    tokens,
    urls,
)
from sealspan_processors.redact.names import NAME_TRIGGER
from sealspan_processors.redact.scan import Detector


def for_names(trigger: str) -> tuple[Detector, ...]:
    """The detectors for the values of names whose end matches this RE2 pattern."""
    return *assignments.detectors(trigger), *neighbours.detectors(trigger)


# URLs come first: the others ask the scan where their authorities are.
BUILT_IN = (
    *urls.DETECTORS,
    *tokens.DETECTORS,
    *for_names(NAME_TRIGGER),
    *sentences.DETECTORS,
    *commands.DETECTORS,
    *kubernetes.DETECTORS,
    *statements.DETECTORS,
    *personal.DETECTORS,
    *messages.DETECTORS,
    neighbours.SHORTENED_INPUT,
)
