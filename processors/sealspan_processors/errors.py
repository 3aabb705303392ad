"""Why a whole request is refused. Resending cannot help, and no message quotes the input."""


class MalformedRequestError(ValueError):
    """The bytes are not an OTLP trace request."""


class RequestTooLargeError(ValueError):
    """The request is past a stated limit."""
