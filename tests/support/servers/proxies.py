"""Real nginx, HAProxy, Caddy and Traefik, and the settings from their guides in docs/guides/."""

import contextlib
import os
import re
import shutil

import pytest

from ..programs import REPO, find_program, spawn
from ..waiting import wait_until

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
# These keep the proxies from opening other ports, and from calling their makers.
CADDY_FRAME = "{\n\tadmin off\n\tauto_https off\n}\n%s"
TRAEFIK_FRAME = "global: {checkNewVersion: false, sendAnonymousUsage: false}\n%s"


def documented(program, block=0):
    """The settings that the guide for this proxy prints."""
    guide = (REPO / "docs/guides" / f"{program}.md").read_text()
    return re.findall(r"```(?:nginx|haproxy|caddyfile|yaml)\n(.*?)```", guide, re.S)[block]


def accepts(endpoint):
    with contextlib.suppress(ConnectionRefusedError), endpoint.socket():
        return True


def traefik_command(folder, routes, endpoint):
    installed = REPO / "build/traefik/bin/traefik"
    program = installed if installed.exists() else shutil.which("traefik")
    if not program:
        pytest.skip("Traefik is not installed; `make test` installs it if micromamba is there")
    (folder / "sse-broker.yml").write_text(routes)
    (folder / "traefik.yml").write_text(
        TRAEFIK_FRAME % documented("traefik").replace(":80", endpoint.text))
    return [program, "--configFile", folder / "traefik.yml"]


def proxy_command(program, folder, settings, endpoint):
    if program == "traefik":
        return traefik_command(folder, settings, endpoint)
    frame, arguments = {"nginx": (NGINX_FRAME, ["-e", "stderr", "-p", folder, "-c"]),
                        "haproxy": ("%s", ["-db", "-f"]),
                        "caddy": (CADDY_FRAME, ["run", "--adapter", "caddyfile", "--config"])}[program]
    file = folder / f"{program}-{endpoint.port}.conf"
    file.write_text(frame % settings)
    return [find_program(program), *arguments, file]


@contextlib.contextmanager
def run_proxy(program, folder, settings, endpoint):
    """Yields `endpoint`, which the settings must name, once the proxy listens there.

    For Traefik, `settings` are the routes, and the entry point is the one from its guide.
    """
    env = {**os.environ, "XDG_CONFIG_HOME": str(folder), "XDG_DATA_HOME": str(folder)}
    with spawn(proxy_command(program, folder, settings, endpoint), cwd=folder, env=env,
               stdout=None) as process:
        wait_until(lambda: process.poll() is not None or accepts(endpoint))
        assert process.poll() is None
        if program == "traefik":  # It listens before it has read its routes.
            wait_until(lambda: endpoint.request("GET", "/healthz").status != 404)
        try:
            yield endpoint
        finally:
            endpoint.close_clients()
