"""What can go wrong. Each message is written for the user: it names the cause and says what to do."""


class OptioError(Exception):
    http_status = 400


class Invalid(OptioError, ValueError):
    """Bad input. Also a `ValueError`, so that pydantic reports it against the field that held it."""


class InvalidAt(Invalid):
    """Bad input at one place in a document."""

    def __init__(self, path: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.path = path


class Unauthenticated(OptioError):
    http_status = 401


class Forbidden(OptioError):
    http_status = 403


class NotFound(OptioError):
    http_status = 404


class NotApplicable(OptioError):
    """The thing exists, but things of its kind have no such operation."""

    http_status = 405


class Conflict(OptioError):
    http_status = 409


class WrongState(Conflict):
    """The run's state does not allow that."""


class Disabled(Conflict):
    """The agent cannot take work now."""


class TooLarge(OptioError):
    http_status = 413


class TooOften(OptioError):
    http_status = 429


class CannotStart(OptioError):
    """A server or a program that Optio needs cannot be started."""


class Incurable(OptioError):
    """Work failed, and will fail again until a person changes something."""


class KeyRejected(Incurable):
    def __init__(self, message: str, secret_name: str) -> None:
        super().__init__(message)
        self.secret_name = secret_name


class Curable(OptioError):
    """Work failed, and another try may succeed."""

    http_status = 503

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
