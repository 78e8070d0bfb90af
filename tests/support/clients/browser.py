"""Headless Chromium, driven through Selenium, and a web server for the pages that it loads."""

import contextlib
import http.server
import os
import threading

from ..programs import find_program
from ..waiting import DEADLINE, wait_until

FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--ignore-certificate-errors", "--window-size=1280,900")


class _PageHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.page.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Browser:
    """`driver` is Selenium's. `origin` is where show() serves pages: list it in cors.origins."""

    def __init__(self):
        # Imported here because it is slow to load, and few tests need it.
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service

        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium")
        # Chromium will not start as root with its sandbox on.
        for flag in FLAGS + (("--no-sandbox",) if os.geteuid() == 0 else ()):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(find_program("chromedriver")),
                                       options=options)
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _PageHandler)
        self._server.page = ""
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.origin = f"http://127.0.0.1:{self._server.server_port}"

    def show(self, html="<!doctype html>"):
        self._server.page = html
        self.driver.get(self.origin)

    def run(self, script, *arguments):
        """Runs a function body in the page, and returns what it returns."""
        return self.driver.execute_script(script, *arguments)

    def wait(self, expression, timeout=DEADLINE):
        """Waits until a JavaScript expression is true, and returns its value."""
        return wait_until(lambda: self.run(f"return {expression}"), expression, timeout)

    @contextlib.contextmanager
    def second_tab(self):
        """Works in a new tab for the block, and then closes it."""
        first = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        try:
            yield
        finally:
            self.driver.close()
            self.driver.switch_to.window(first)

    def reset(self):
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.driver.get("about:blank")

    def close(self):
        self.driver.quit()
        self._server.shutdown()
        self._server.server_close()
