"""Errors, classed by what the caller should do next."""


class SealspanError(Exception):
    """The work could not be done; the message names the cause. The command line exits 2."""


class CheckFailedError(SealspanError):
    """The evidence or the check failed. The command line exits 1."""


class UnavailableError(SealspanError):
    """Passing trouble: nothing is promised, and the same request may be sent again."""
