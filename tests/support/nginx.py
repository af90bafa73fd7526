"""Debian's nginx, serving one folder on loopback."""

import socket
import subprocess
import time
from contextlib import contextmanager

CONFIGURATION = """
daemon off; master_process off; pid {home}/nginx.pid; error_log {home}/errors.log;
events {{}}
http {{
    {temporary}
    server {{ listen 127.0.0.1:{port}; root {folder}; access_log {home}/access.log; sendfile on; limit_rate {rate}; }}
}}
"""


@contextmanager
def nginx(folder, home, rate=0):
    """Yields its URL and its log. `rate` limits each connection, in bytes a second."""
    home.mkdir(parents=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    temporary = " ".join(f"{kind}_temp_path {home};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (home / "nginx.conf").write_text(
        CONFIGURATION.format(home=home, folder=folder, port=port, rate=rate, temporary=temporary)
    )
    with subprocess.Popen(["/usr/sbin/nginx", "-c", home / "nginx.conf", "-e", home / "errors.log"]) as process:
        try:
            while not (home / "nginx.pid").exists():
                assert process.poll() is None, "nginx did not start"
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}", home / "access.log"
        finally:
            process.terminate()
