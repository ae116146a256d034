"""Requests to a server, with each failure as a message that holds no key."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from iclbounds.core.errors import InputError, needs_extra

_GIVE_KEY = "give api_key=, or --api-key-env NAME"
_LONGEST_REASON = 300
_CONNECT_SECONDS = 10
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 8
_CUT_OFF = (json.JSONDecodeError, UnicodeDecodeError)


class ServerError(InputError):
    """A server cannot be reached, or gives what cannot be trusted. It is an `InputError`."""


class RejectedError(ServerError):
    """A server is up and takes the key, and does not take this request."""


def _checked_url(url: Any) -> str:
    # The URL itself is never quoted here, since it may hold a password.
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except (AttributeError, TypeError, ValueError):
        is_web = False
    if not is_web or not url.isprintable():
        raise InputError("url must be an HTTP or HTTPS address, such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise InputError(
            "url must not contain credentials, a query string or a fragment; to send a key, "
            f"{_GIVE_KEY}"
        )
    if not parts.path.rstrip("/").endswith("/v1"):
        raise InputError(f"url must end in /v1, as in {parts.scheme}://{parts.netloc}/v1")
    return url.rstrip("/")


def _client(url: str, key: str, timeout: float, retries: int) -> Any:
    """Return a client that sends this key alone.

    OpenAI's own also sends the keys, ids and headers that it finds in the environment. Those are
    meant for OpenAI, and not for whichever host `url` names.
    """
    with needs_extra("server"):
        import openai

    class Client(openai.OpenAI):
        @property
        def default_headers(self) -> dict[str, Any]:
            kinds = dict.fromkeys(["Accept", "Content-Type"], "application/json")
            return kinds | {"Authorization": f"Bearer {key}"}

    patience = openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
    return Client(base_url=url, api_key=key, timeout=patience, max_retries=retries)


class Connection:
    """One server. The client library retries on time-outs, 429 and 5xx, with growing waits."""

    def __init__(self, url: str, api_key: str | None, *, timeout: float, retries: int) -> None:
        self.url, self._timeout, self._retries = _checked_url(url), timeout, retries
        key = "" if api_key is None else api_key
        if not isinstance(key, str) or not (key.isascii() and key.strip().isprintable()):
            raise InputError("the API key must be printable ASCII text")
        self._key = key.strip()
        self._client = _client(self.url, self._key or "none", timeout, retries)

    def error(self, problem: str, kind: type[ServerError] = ServerError) -> ServerError:
        """Return the error for this server."""
        return kind(self._hidden(f"the server at {self.url} {problem}"))

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def get(self, path: str) -> dict[str, Any]:
        """Return the JSON at a path under /v1."""
        return self._request(self._client.get, path)

    def post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """Return the JSON reply from a path under /v1."""
        return self._request(self._client.post, path, body=body)

    def beside_v1(self, path: str) -> str:
        """Return the URL of a server's own endpoint, which `get` and `post` take as a path."""
        return self.url.removesuffix("/v1") + path

    def _whole_reply(self, send: Any, path: str, **options: Any) -> Any:
        """Ask again for JSON that is cut off. To the client library, that reply was a success."""
        wait = _FIRST_WAIT
        for _ in range(self._retries):
            try:
                return send(path, cast_to=object, **options)
            except _CUT_OFF:
                time.sleep(wait)
                wait = min(2 * wait, _LONGEST_WAIT)
        return send(path, cast_to=object, **options)

    def _request(self, send: Any, path: str, **options: Any) -> dict[str, Any]:
        import openai

        # Raised outside the handlers, so that no cause with the request's headers is attached.
        try:
            reply = self._whole_reply(send, path, **options)
        except openai.APITimeoutError:
            failure = self.error(f"gave no answer within {self._timeout:g} s; raise timeout=")
        except openai.APIConnectionError as error:
            failure = self.error(f"cannot be reached ({error.__cause__ or error})")
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            failure = self.error(f"wants {'another' if self._key else 'an'} API key; {_GIVE_KEY}")
        except openai.APIStatusError as error:
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else None
            reason = " ".join(self._hidden(str(said or error.body)).split())[:_LONGEST_REASON]
            is_busy = error.status_code in (429, 502, 503, 504)
            kind = ServerError if is_busy else RejectedError
            failure = self.error(f"answered with status {error.status_code}: {reason}", kind)
        except _CUT_OFF:
            # No rejection, which would be taken to mean that the server lacks this endpoint.
            failure = self.error("answered with damaged JSON")
        except ValueError as error:
            failure = self.error(f"cannot be sent this request ({error})")
        else:
            if isinstance(reply, dict):
                return reply
            failure = self.error("answered with something other than JSON", RejectedError)
        raise failure


def log_prob_of(value: Any) -> float:
    """Return a server's log-probability. JSON has no −inf, so servers send −9999 or less."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not value <= 1e-3:
        raise ValueError(f"{value!r} is not a log-probability")
    return -math.inf if value <= -9999 else min(float(value), 0.0)
