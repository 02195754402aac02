"""Errors, by what the caller may do next."""


class WanledgerError(Exception):
    """The work cannot go on. The message says what was wrong, where, and what to do."""

    status = 1


class UsageError(WanledgerError):
    """The call or the configuration is wrong: the same call will fail again."""

    status = 2


class UnavailableError(WanledgerError):
    """Something outside is down or full: wait and try again."""


class BadRecordError(ValueError):
    """One record is refused. Its neighbours are not affected."""
