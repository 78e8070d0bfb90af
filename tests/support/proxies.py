"""Real nginx and HAProxy, and the settings from their guides in docs/guides/."""

import contextlib
import re

from .programs import REPO, find_program, spawn
from .waiting import wait_until

NGINX_FRAME = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    gzip on; gzip_types *; gzip_min_length 0; gzip_proxied any;
    %s
}
"""


def documented(program, block=0):
    """The settings that the guide for this proxy prints."""
    guide = (REPO / "docs/guides" / f"{program}.md").read_text()
    return re.findall(r"```(?:nginx|haproxy|caddyfile|yaml)\n(.*?)```", guide, re.S)[block]


def accepts(endpoint):
    with contextlib.suppress(ConnectionRefusedError), endpoint.socket():
        return True


@contextlib.contextmanager
def run_proxy(program, folder, settings, endpoint):
    """Yields `endpoint`, which the settings must name, once the proxy listens there."""
    file = folder / f"{program}-{endpoint.port}.conf"
    file.write_text(NGINX_FRAME % settings if program == "nginx" else settings)
    arguments = {"nginx": ["-e", "stderr", "-p", folder, "-c"], "haproxy": ["-db", "-f"]}
    with spawn([find_program(program), *arguments[program], file]) as process:
        wait_until(lambda: process.poll() is not None or accepts(endpoint))
        assert process.poll() is None
        try:
            yield endpoint
        finally:
            endpoint.close_clients()
