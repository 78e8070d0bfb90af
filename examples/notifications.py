#!/usr/bin/env python3
"""Private notifications: each user's token opens their own inbox, and nobody else's."""

import base64
import hmac
import json
import secrets
import time
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, urlsplit

from demo import Page, demo

SECRET = secrets.token_hex(32)
USERS = ("red", "green", "blue")


def token_for(user: str) -> str:
    """An HS256 JWT, spelled out so that the example needs no library. Use one in your own code."""
    def encode(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    now = int(time.time())
    claims = {"sub": user, "iat": now, "exp": now + 3600,
              "sse": {"subscribe": [f"user/{user}/*", "lobby"]}}
    signed = ".".join(encode(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return f"{signed}.{encode(hmac.digest(SECRET.encode(), signed.encode(), 'sha256'))}"


class Application(Page):
    html = "notifications.html"

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        form = dict(parse_qsl(url.query))
        user = form.get("user") or self.current_user()
        if user not in USERS:
            self.send_error(400, "no such user")
        elif url.path == "/login":
            # A real application checks a password here. Cookies ignore the port, so the browser
            # sends this one to the broker too.
            self.answer(user, cookie=f"sse_token={token_for(user)}; Path=/; HttpOnly; SameSite=Strict")
        elif url.path == "/notify":
            self.notify(user, form.get("text", ""))
        else:
            self.send_error(404)

    def current_user(self) -> str:
        """Stands for a session: the user of the last token, unverified, or else the first user."""
        try:
            claims = SimpleCookie(self.headers["Cookie"])["sse_token"].value.split(".")[1]
            user = json.loads(base64.urlsafe_b64decode(claims + "=="))["sub"]
        except (LookupError, ValueError):
            return USERS[0]
        return str(user) if user in USERS else USERS[0]

    def notify(self, user: str, text: str) -> None:
        try:
            self.broker.publish(f"user/{user}/inbox", {"text": text, "at": time.time()})
        except (OSError, RuntimeError):
            self.send_error(502, "the broker did not take the notification")
        else:
            self.answer()


with demo(Application, __doc__, auth={"keys": [{"alg": "HS256", "secret": SECRET}]},
          presence={"topics": ["lobby"]}) as server:
    for name in USERS:
        Application.broker.publish(f"user/{name}/inbox", {
            "text": f"Welcome, {name}. This was sent before you signed in.", "at": time.time()})
    server.serve_forever()
