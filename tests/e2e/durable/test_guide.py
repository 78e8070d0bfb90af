"""The guide's code, with the official client and its AI SDK transport."""

import json

import pytest

from support import REPO
from support.features import guides
from support.features.durable import DurableStream

pytestmark = pytest.mark.plain_only

GUIDE = "durable-streams.md"

CHAT = """
import { simulateReadableStream, streamText, readUIMessageStream } from "ai";
import { MockLanguageModelV3 } from "ai/test";

const words = ["A", " stream", " that", "\\n lasts."];
const usage = { inputTokens: { total: 1 }, outputTokens: { total: 4 } };
const model = new MockLanguageModelV3({ doStream: async () => ({
  stream: simulateReadableStream({ chunkDelayInMs: 30, chunks: [
    { type: "text-start", id: "t" },
    ...words.map((delta) => ({ type: "text-delta", id: "t", delta })),
    { type: "text-end", id: "t" },
    { type: "finish", finishReason: { unified: "stop" }, usage },
  ] }),
}) });

// Stands for the application's two routes.
let location;
globalThis.fetch = ((real) => async (url, options) => {
  if (url === "/api/chat") {
    const response = await respond(streamText({ model, prompt: "?" }), "chat/7/answer-1");
    location = response.headers.get("Location");
    return response;
  }
  if (url === "/api/chat/7/stream") return Response.json({ streamUrl: location });
  return real(url, options);
})(fetch);

async function textOf(stream) {
  let last;
  for await (last of readUIMessageStream({ stream, terminateOnError: true }));
  return last.parts.map((part) => part.text ?? "").join("");
}
const first = await transport.sendMessages({ chatId: "7", messages: [], trigger: "submit-message" });
const resumed = await transport.reconnectToStream({ chatId: "7" });
console.log(JSON.stringify(await Promise.all([first, resumed].map(textOf))));
"""

LIVE_MODES = """
import { DurableStream, stream } from "@durable-streams/client";

for (const live of ["sse", "long-poll"]) {
  for (const contentType of ["text/plain", "application/octet-stream"]) {
    const url = `${process.env.STREAMS}/${live}/${contentType}`;
    const handle = await DurableStream.create({ url, contentType });
    await handle.append("Hello");
    const reading = await stream({ url, live });
    let text = "";
    for await (const piece of reading.textStream()) {
      text += piece;
      if (text === "Hello") await handle.append(" wörld\\n");
      if (text === "Hello wörld\\n") await handle.close({ body: " end" });
    }
    console.log(JSON.stringify(text));
  }
}
"""


def code(language):
    return guides.code_in(GUIDE, language)


@pytest.fixture
def broker(start_broker):
    [settings] = map(json.loads, code("json"))
    [listener] = settings.pop("listen")
    return start_broker(settings, open_publish=listener["open_publish"])


def output(broker, language, text):
    result = guides.run(language, text, cwd=REPO / "tests/node", STREAMS=broker.url("/v1/stream"))
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_commands_create_append_and_read(broker):
    assert output(broker, "sh", code("sh")[-1]).endswith('[{"step":1},{"step":2},{"step":3}]')


def test_the_official_client_writes_once_and_reads_to_the_end(broker):
    writer, reader = code("js")[:2]
    output(broker, "js", writer)
    assert output(broker, "js", reader).split() == [str(n) for n in range(1, 101)]
    assert DurableStream(broker, "jobs/42").head()["stream-closed"] == "true"


def test_the_official_client_follows_text_and_bytes_live(broker):
    assert list(map(json.loads, output(broker, "js", LIVE_MODES).splitlines())) == [
        "Hello wörld\n end"] * 4


def test_the_ai_sdk_transport_gets_an_answer_and_resumes_it(broker):
    texts = json.loads(output(broker, "js", "".join(code("js")[2:]) + CHAT))
    assert texts == ["A stream that\n lasts."] * 2
