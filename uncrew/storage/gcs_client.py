"""The connection to Cloud Storage, or to the server that STORAGE_EMULATOR_HOST names."""

import os
import re
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from typing import TypeVar

import google.auth
import requests
import tenacity
import urllib3
from google.api_core.exceptions import GoogleAPICallError
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from uncrew.errors import DeniedError, NotFoundError, UnavailableError, UncrewError

T = TypeVar("T")
Timeouts = tuple[float, float]  # to connect, and for the server's next bytes

# Until the server has once answered, a wrong address is likelier than a passing fault.
_FIRST_RETRY_SECONDS, _FIRST_TIMEOUTS = 7.0, (3.0, 6.0)
_RETRY_SECONDS, _TIMEOUTS = 60.0, (5.0, 30.0)
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=8)
_CONNECTIONS = 64
_SCOPES = ("https://www.googleapis.com/auth/devstorage.read_write",)

_NETWORK_ERRORS = (
    ConnectionError,
    HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    auth_errors.TransportError,
)
_ERRORS = (
    *_NETWORK_ERRORS,
    *(GoogleAPICallError, InvalidResponse, DataCorruption, auth_errors.GoogleAuthError),
)
_PERMISSION = re.compile(r"storage\.(?:objects|buckets)\.\w+")
_LOG_IN = "run `gcloud auth application-default login`"

_lock = threading.Lock()
_connections: dict[tuple[int, str], "Connection"] = {}


class Connection:
    def __init__(self, emulator: str) -> None:
        self.client = _client(emulator)
        self._server = f"Cloud Storage at {emulator}" if emulator else "Cloud Storage"
        self._has_answered = False

    def call(self, request: Callable[[Timeouts], T], *, permission: str, url: str) -> T:
        """Makes a request, which needs `permission` on `url`, until it is no use trying again."""
        known = self._has_answered
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_before_delay(_RETRY_SECONDS if known else _FIRST_RETRY_SECONDS),
            wait=_BACKOFF,
            reraise=True,
        )
        try:
            result = retrying(request, _TIMEOUTS if known else _FIRST_TIMEOUTS)
        except _ERRORS as error:
            raise self._explain(error, permission, url) from error
        self._has_answered = True
        return result

    def _explain(self, error: Exception, permission: str, url: str) -> UncrewError:
        status, said = _status(error), _words(error)
        if isinstance(error, _NETWORK_ERRORS):
            return UnavailableError(f"cannot reach {self._server} for {url}: {_root_cause(error)}")
        if _may_pass(error):
            return UnavailableError(f"{self._server} keeps failing on {url}: {said}")
        if status == HTTPStatus.UNAUTHORIZED or isinstance(error, auth_errors.GoogleAuthError):
            return UncrewError(f"the Google credentials were refused for {url} ({said}): {_LOG_IN}")
        if status == HTTPStatus.NOT_FOUND:
            names_an_object = permission.endswith((".get", ".delete"))
            if names_an_object and "bucket does not exist" not in said:
                return NotFoundError(f"cannot read {url}: no such object")
            return UncrewError(f"the bucket gs://{url.split('/')[2]} does not exist")
        # Google also answers 403 for a closed billing account or a retention policy.
        named = _PERMISSION.search(said)
        if status == HTTPStatus.FORBIDDEN and (named or re.search("(?i)denied|forbidden", said)):
            return DeniedError(
                f"permission {named[0] if named else permission} is missing on {url}"
            )
        return UncrewError(f"{self._server} refused {permission} on {url}: {said}")


def connect() -> Connection:
    """Returns this process's connection, which is made on first use."""
    emulator = os.environ.get("STORAGE_EMULATOR_HOST", "").strip().rstrip("/")
    if emulator and "://" not in emulator:
        emulator = f"http://{emulator}"
    key = (os.getpid(), emulator)  # a forked child must not share its parent's sockets
    with _lock:
        if key not in _connections:
            _connections[key] = Connection(emulator)
        return _connections[key]


def _client(emulator: str) -> Client:
    # Or the client asks for each bucket's metadata, from a thread of its own, to label traces.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    credentials = AnonymousCredentials() if emulator else _credentials()
    session = requests.Session() if emulator else AuthorizedSession(credentials)
    session.trust_env = not emulator  # a proxy cannot reach a local server
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
    options = {"api_endpoint": emulator} if emulator else None
    return Client(project=None, credentials=credentials, _http=session, client_options=options)


def _credentials() -> Credentials:
    try:
        credentials: Credentials = google.auth.default(scopes=_SCOPES)[0]
    except auth_errors.DefaultCredentialsError as error:
        if path := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise UncrewError(
                f"GOOGLE_APPLICATION_CREDENTIALS names {path}, which holds no Google credentials"
            ) from error
        raise UncrewError(
            f"no Google credentials for Cloud Storage: {_LOG_IN}, "
            "or set STORAGE_EMULATOR_HOST to a local server"
        ) from error
    return credentials


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, auth_errors.RefreshError):
        return bool(error.retryable)
    status = _status(error)
    spoilt_on_the_way = status == HTTPStatus.BAD_REQUEST and "CRC32C" in _words(error)
    return (
        isinstance(error, (*_NETWORK_ERRORS, DataCorruption))
        or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        or status >= HTTPStatus.INTERNAL_SERVER_ERROR
        or spoilt_on_the_way
    )


def _status(error: BaseException) -> int:
    if isinstance(error, InvalidResponse):
        return int(error.response.status_code)
    return int(error.code or 0) if isinstance(error, GoogleAPICallError) else 0


def _words(error: BaseException) -> str:
    """What the server said, on one line."""
    response = getattr(error, "response", None)
    if isinstance(error, DataCorruption) or not isinstance(response, requests.Response):
        said = str(error.args[0] if error.args else error)
    else:
        try:
            said = f"{response.status_code} {response.json()['error']['message']}"
        except (ValueError, KeyError, TypeError):
            said = f"{response.status_code} {response.text or response.reason}"
    return " ".join(said.split())[:400]


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or " ".join(str(error).split())
