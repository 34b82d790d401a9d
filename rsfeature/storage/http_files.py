"""Requests to web servers. Unlike obstore, `requests` supports passwords, .netrc and chunked responses."""

import functools
from http import HTTPStatus

lazy import requests
lazy import urllib3

_TIMEOUTS = 20, 30  # seconds to connect, and between two bytes
_TRANSIENT_STATUSES = 408, 429, 500, 502, 503, 504


@functools.cache
def _create_session() -> requests.Session:
    retry = urllib3.Retry(4, backoff_factor=0.25, status_forcelist=_TRANSIENT_STATUSES, raise_on_status=False)
    session, adapter = requests.Session(), requests.adapters.HTTPAdapter(pool_maxsize=64, max_retries=retry)
    for prefix in "http://", "https://":
        session.mount(prefix, adapter)
    return session


def request_url(method: str, url: str, headers: dict[str, str] | None = None) -> requests.Response:
    """Send a request, with retries, and return the response with its body unread."""
    try:
        return _create_session().request(method, url, headers=headers, timeout=_TIMEOUTS, stream=True)
    except requests.RequestException as error:  # its message quotes the query
        raise OSError(None, f"the request failed ({type(error).__name__})") from None


def download_url(url: str, max_size: float) -> bytes:
    """Return the body of `url`, cut soon after `max_size` bytes. Raise `OSError` on a failure."""
    for _ in range(3):  # urllib3 does not retry once the body has begun
        with request_url("GET", url) as response:
            if not response.ok:
                # A public bucket that may not be listed answers 403 for a missing file.
                is_missing = response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
                error_type = FileNotFoundError if is_missing else OSError
                raise error_type(None, f"HTTP status {response.status_code}")
            content = bytearray()
            try:
                for chunk in response.iter_content(2**20):
                    content += chunk
                    if len(content) > max_size:
                        break
            except requests.RequestException:
                continue
            return bytes(content)
    raise OSError(None, "the response is incomplete")


def read_http_etag(url: str) -> str | None:
    """Return the strong ETag of `url`, or None if it has none."""
    # A signature covers the method, so a signed URL refuses HEAD.
    with request_url("GET", url, {"Range": "bytes=0-0", "Accept-Encoding": "identity"}) as response:
        if response.status_code == HTTPStatus.PARTIAL_CONTENT:
            response.raw.drain_conn()  # so that the connection is reused
        etag = response.headers.get("ETag") if response.ok else None
    return None if not etag or etag.startswith("W/") else etag
