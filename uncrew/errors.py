"""The errors that a user can do something about. Anything else that is raised is a bug."""


class UncrewError(Exception):
    """A failure whose message is one line that names the cause."""


class UsageError(UncrewError):
    """The options or arguments are wrong."""


class NotFoundError(UncrewError):
    """A named file, flight, drone, table or subscription does not exist."""


class DeniedError(UncrewError):
    """A permission is missing."""


class UnavailableError(UncrewError):
    """A store or service failed in a way that may pass, so the call is worth another try."""


class QuotaError(UnavailableError):
    """A service asks for fewer calls."""
