#!/usr/bin/env python3
"""A streamed answer that survives a page refresh, and then stops for good.

No language model is involved: the producer is scripted, and recites a fixed text word by word.
"""

import re
import secrets
import threading
import time
from typing import Iterator

from demo import Page, demo

SCRIPT = """\
Refresh the page now, while these words are still arriving.

Nothing was lost, because the producer does not write to your connection. It publishes each word \
to a topic, and the page reads that topic from its beginning.

If the network drops, the browser resumes after the last word that it saw. If the producer dies, \
the broker ends the topic as abandoned. And once the answer is finished, a reconnection gets a \
204, so the browser stops asking."""


def scripted_model() -> Iterator[str]:
    """Put your model's stream of tokens here."""
    for word in re.findall(r"\s*\S+", SCRIPT):
        time.sleep(0.05)
        yield word


class Application(Page):
    html = "answer.html"

    def do_POST(self) -> None:
        # With no tokens in this example, a name that nobody can guess is only a start: anyone who
        # can reach the broker may subscribe to answer/*. notifications.py shows the tokens.
        answer_id = secrets.token_urlsafe(12)
        threading.Thread(target=self.produce, args=[f"answer/{answer_id}"], daemon=True).start()
        self.answer(answer_id)

    def produce(self, topic: str) -> None:
        try:
            for number, token in enumerate(scripted_model()):
                # The key would make a retry harmless. finish_after ends the topic if we die.
                self.broker.publish(topic, token, key=f"{topic}/{number}", finish_after="30s")
            self.broker.publish(topic, "", final=True)
        except (OSError, RuntimeError) as error:
            print(f"{topic} was cut short: {error}")


with demo(Application, __doc__) as server:
    server.serve_forever()
