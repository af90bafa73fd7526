"""Makes a `requests` session that trusts the system's certificate authorities, as a browser or curl does."""

import os
import ssl
from typing import Any

import requests
import requests.adapters
import requests.utils
import truststore


class _SystemTrust(requests.adapters.HTTPAdapter):
    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, ssl_context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, ssl_context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        # A slim image has no certificate authorities of its own, so those that come with `requests` are trusted too.
        super().cert_verify(conn, url, requests.utils.DEFAULT_CA_BUNDLE_PATH, cert)  # type: ignore[no-untyped-call]


def new_session() -> requests.Session:
    session = requests.Session()
    session.max_redirects = 10
    if not (os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")):
        session.mount("https://", _SystemTrust())
    return session
