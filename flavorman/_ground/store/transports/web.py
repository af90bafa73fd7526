"""Downloads over HTTP, with bounded retries that resume where they stopped."""

import datetime
import email.utils
import time
from collections.abc import Iterator
from urllib.parse import quote, unquote, urlsplit

import requests
import urllib3

from flavorman._ground.base import log, settings
from flavorman._ground.store.background import Background
from flavorman._ground.store.faults import Cancelled, SourceDown, Unavailable, WrongBytes
from flavorman._ground.store.transfer import CHUNK, Part, Transfer
from flavorman._ground.store.transports.session import new_session

_PAUSES = (0.25, 0.5, 1.0)  # seconds before each retry that follows no progress
_MOST_REQUESTS = 100
_LONGEST_RETRY_AFTER = 60
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
# Larger files use two connections, so that they do not finish long after the rest if each connection is throttled.
_SPLIT_ABOVE = 256 << 20
_SLOWEST = 1024  # bytes a second; a slower server counts as stalled
_TIMEOUTS_FOR_HEADERS = 4  # each of a server's addresses, and each redirect, may use up one timeout
_STATUS_ADVICE = {
    401: "put the credentials in ~/.netrc",
    403: "check the credentials in ~/.netrc",
    407: "put the proxy's credentials in HTTPS_PROXY",
}


class _Retry(Exception):
    """Raised for a failure that is worth retrying, at most `tries` times, after at least `pause` seconds."""

    def __init__(self, failure: Unavailable, pause: float = 0, tries: int = len(_PAUSES)) -> None:
        self.failure, self.pause, self.tries = failure, pause, tries


def download(url: str, transfer: Transfer, at_most: bool = False, retries: bool = True) -> None:
    """Fills a transfer from a URL. With `at_most`, the transfer's size is only an upper limit."""
    _Download(url, transfer, at_most, retries).run()


class _Download:
    def __init__(self, url: str, transfer: Transfer, at_most: bool, retries: bool) -> None:
        self._transfer, self._at_most, self._retries = transfer, at_most, retries
        self._timeout = settings.network_timeout()
        self._second_half: Background[None] | None = None
        self._may_split = transfer.size > _SPLIT_ABOVE
        self._decode = False
        # The credentials are taken out of the URL here, so that no library's message can repeat them.
        try:
            parts = urlsplit(url)
            _ = parts.port  # raises if the port is not a number
        except ValueError:
            raise Unavailable("it is not a valid URL") from None
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        user, password = (unquote(quote(text or "", "%"), "latin-1") for text in (parts.username, parts.password))
        self._auth = (user, password) if user or password else None

    def run(self) -> None:
        self._fill(0)
        if self._second_half:
            # If the server allows only one connection, the second half is fetched now.
            self._second_half.wait()
            self._fill(1)

    def _fill(self, index: int) -> None:
        """Downloads one part of the transfer, with retries."""
        failures, requests_made = 0, 0
        while (part := self._transfer.parts[index]).position < part.end:
            before = part.position
            requests_made += 1
            try:
                self._request(index)
            except _Retry as retry:
                failures = 1 if self._transfer.parts[index].position > before else failures + 1
                if not self._retries or failures > retry.tries or requests_made >= _MOST_REQUESTS:
                    raise retry.failure from None
                log.info("retrying %s: %s", self._url, retry.failure)
                if self._transfer.cancel.wait(max(retry.pause, _PAUSES[failures - 1])):
                    raise Cancelled from None

    def _request(self, index: int) -> None:
        part = self._transfer.parts[index]
        headers = {"Accept-Encoding": "identity", "User-Agent": "flavorman"}
        if part.position and not self._decode:
            headers["Range"] = f"bytes={part.position}-"
        try:
            response = self._get(headers)
        except requests.exceptions.SSLError as error:
            advice = "if it uses a private authority, add that to the system's, or set REQUESTS_CA_BUNDLE"
            raise SourceDown(f"its certificate was not accepted ({_root_cause(error)}); {advice}") from None
        except requests.Timeout:
            raise _Retry(SourceDown(f"it did not answer within {self._timeout:g} s"), tries=1) from None
        except requests.ConnectionError as error:
            what = "the proxy" if isinstance(error, requests.exceptions.ProxyError) else "it"
            raise _Retry(SourceDown(f"{what} cannot be reached ({_root_cause(error)})")) from None
        except requests.TooManyRedirects:
            raise Unavailable("it redirects without end") from None
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise Unavailable(f"the request failed ({error})") from None
        with response:
            self._receive(response, index)

    def _get(self, headers: dict[str, str]) -> requests.Response:
        """Sends the request, and waits a limited time for the response's headers.

        A socket's timeout restarts with each byte, so headers that arrive slowly need a deadline of their own.
        """

        def get() -> requests.Response:
            with new_session() as session:
                return session.get(self._url, headers=headers, auth=self._auth, stream=True, timeout=self._timeout)

        request, seconds = Background(get), _TIMEOUTS_FOR_HEADERS * self._timeout
        request.wait(seconds)
        if request.is_running:
            raise SourceDown(f"its answer had not begun after {seconds:g} s")
        return request.result()

    def _receive(self, response: requests.Response, index: int) -> None:
        transfer = self._transfer
        start = self._start_of(response)
        encoded = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        if self._may_split:
            self._may_split = False
            if response.headers.get("Accept-Ranges") == "bytes" and not encoded:
                transfer.split()
                self._second_half = Background(lambda: self._fill(1))
        part = transfer.parts[index]
        try:
            chunks = self._body(response)
            if encoded and start == 0:
                chunks = self._decoded_if_needed(chunks)
            transfer.write(part, _new_bytes(part, start, chunks))
            if self._at_most:
                part.end = part.position
        except urllib3.exceptions.TimeoutError:
            stalled = SourceDown(f"it stalled after {transfer.received} of {transfer.size} bytes")
            raise _Retry(stalled, tries=1) from None
        except urllib3.exceptions.HTTPError:
            pass  # a dropped connection
        if part.position < part.end:
            short = f"it ended after {transfer.received} of the {transfer.size} bytes that the manifest gives"
            length = response.headers.get("Content-Length")
            is_the_whole_file = response.status_code == 200 and length == str(part.position)
            raise WrongBytes(short) if is_the_whole_file else _Retry(Unavailable(short))

    def _start_of(self, response: requests.Response) -> int:
        """Returns the file offset of the body's first byte. Raises if the response is not the artifact."""
        status, headers = response.status_code, response.headers
        if status not in (200, 206):
            answer = f"it answered HTTP {status} {response.reason or ''}".strip()
            if status not in _WORTH_RETRYING:
                raise Unavailable(f"{answer}; {_STATUS_ADVICE[status]}" if status in _STATUS_ADVICE else answer)
            pause = _retry_after(headers.get("Retry-After", ""))
            if pause > _LONGEST_RETRY_AFTER:
                raise SourceDown(f"{answer}, and asks not to be contacted for {pause:.0f} s")
            failure = Unavailable(answer) if status == 500 else SourceDown(answer)
            raise _Retry(failure, pause)
        if status == 206:
            first = headers.get("Content-Range", "").removeprefix("bytes ").partition("-")[0]
            if not first.isdecimal():
                raise Unavailable("it sent a part of the file without saying which")
            return int(first)
        length = headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > self._transfer.size and "Content-Encoding" not in headers:
            if "html" in headers.get("Content-Type", ""):
                raise Unavailable(_WEB_PAGE)
            raise WrongBytes(f"it is {length} bytes long, and the manifest gives {self._transfer.size}")
        return 0

    def _body(self, response: requests.Response) -> Iterator[bytes]:
        # read1 returns whatever has arrived, so a dropped connection loses nothing, and a slow one is noticed.
        since, arrived = time.monotonic(), 0
        while chunk := response.raw.read1(CHUNK, decode_content=False):
            yield chunk
            arrived += len(chunk)
            if (elapsed := time.monotonic() - since) > 2 * self._timeout:
                if arrived < _SLOWEST * elapsed:
                    raise SourceDown(f"it sends less than {_SLOWEST} bytes a second")
                since, arrived = time.monotonic(), 0

    def _decoded_if_needed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Yields the artifact's bytes from a body that is labelled as compressed.

        `Content-Encoding: gzip` may just describe a .tar.gz, or may mean that the artifact was compressed once more.
        """
        import itertools
        import zlib

        head = b""
        while len(head) < 1024 and (chunk := next(chunks, b"")):
            head += chunk
        chunks = itertools.chain([head], chunks)
        inflater = zlib.decompressobj(47)
        try:
            inside = inflater.copy().decompress(head, 2)
        except zlib.error:
            inside = None
        if inside is None or (self._transfer.path.endswith((".gz", ".tgz")) and inside != b"\x1f\x8b"):
            yield from chunks
            return
        self._decode = True
        try:
            for chunk in chunks:
                while data := inflater.decompress(chunk, CHUNK):
                    yield data
                    chunk = inflater.unconsumed_tail
                if inflater.eof:
                    return
        except zlib.error as error:
            raise Unavailable(f"its compressed reply is damaged ({error})") from None


_WEB_PAGE = "it sent a web page in place of the file, as a login page or a captive portal does"
_STARTS_OF_A_WEB_PAGE = (b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--")


def _new_bytes(part: Part, start: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yields the bytes that the part still lacks. A server that ignores Range sends earlier bytes too."""
    skip = part.position - start
    if skip < 0:
        raise Unavailable("it sent another part of the file than was asked for")
    for index, chunk in enumerate(chunks):
        is_first = index == 0 and start == 0
        if is_first and chunk[:512].lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(_STARTS_OF_A_WEB_PAGE):
            raise Unavailable(_WEB_PAGE)
        if skip < len(chunk):
            yield chunk[skip:]
        skip = max(0, skip - len(chunk))


def _retry_after(value: str) -> float:
    """Returns the seconds that a Retry-After header asks for; 0 if it is invalid."""
    try:
        if value.isdecimal():
            return float(value)
        date = email.utils.parsedate_to_datetime(value)
        # HTTP's dates are in UTC, even in the form that names no zone.
        return date.replace(tzinfo=date.tzinfo or datetime.timezone.utc).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error)
