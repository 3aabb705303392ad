"""The built-in detectors, one module for each family of secrets."""

from sealspan_processors.redact.detectors import assignments, commands, messages, personal, statements, tokens, urls

# URLs come first: the others ask the scan where their authorities are.
BUILT_IN = (
    *urls.DETECTORS,
    *tokens.DETECTORS,
    *assignments.DETECTORS,
    *commands.DETECTORS,
    *statements.DETECTORS,
    *personal.DETECTORS,
    *messages.DETECTORS,
)
