// Publishing and the HTTP API.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Broker } from "sse-broker-client";

import { backend, BROKER, intercepted, mint, newTopics } from "./support.js";

async function stored(topic) {
  return (await backend.history(topic)).events.map(event => event.data);
}

test("a string is published as it is, and other values as JSON", async () => {
  const [topic] = newTopics("a");
  for (const data of ['"text"', { price: 19.99 }, null]) await backend.publish(topic, data);
  assert.deepEqual(await stored(topic), ['"text"', '{"price":19.99}', "null"]);
  await assert.rejects(backend.publish(topic, 1n), TypeError);
});

test("a publish whose reply is lost is retried, and stored once", async () => {
  const [topic] = newTopics("a");
  let attempts = 0;
  const broker = intercepted(async send => {
    const response = await send();
    if (++attempts === 1) throw new TypeError("the test lost the reply");
    return response;
  });
  const { id } = await broker.publish(topic, "once");
  assert.deepEqual([attempts, await stored(topic), (await backend.topic(topic)).last_id], [2, ["once"], id]);
});

test("retries end after retryTimeout, and a refusal is not retried", async () => {
  const down = intercepted(() => new Response("", { status: 503 }), { retryTimeout: 200 });
  await assert.rejects(down.publish("a", "text"), { code: "http_error", status: 503 });

  const [topic] = newTopics("a");
  await backend.finish(topic);
  let attempts = 0;
  const counted = intercepted(send => (attempts++, send()));
  await assert.rejects(counted.publish(topic, "late"), { code: "topic_finished", status: 409 });
  assert.equal(attempts, 1);
});

test("concurrent calls share one renewal of the token", async () => {
  const [topic] = newTopics("a");
  let calls = 0;
  const broker = new Broker(BROKER, { token: () => mint({ seconds: ++calls === 1 ? -1 : 600 }) });
  await assert.rejects(broker.call("stats"), { code: "unauthorized" });
  await Promise.all(["1", "2", "3"].map(data => broker.publish(topic, data)));
  assert.deepEqual([calls, (await stored(topic)).length], [2, 3]);
});

test("a bad command in a batch fails alone, and history is read in pages", async () => {
  const [topic] = newTopics("a");
  const replies = await backend.batch([
    { cmd: "publish", topic, data: "1\n" }, { cmd: "publish", topic }, { cmd: "publish", topic, data: "2" },
  ]);
  assert.deepEqual(replies.map(reply => reply.ok || reply.error.code), [true, "bad_request", true]);
  const first = await backend.history(topic, { limit: 1, since: new Date(0) });
  const second = await backend.history(topic, { after: first.next });
  assert.deepEqual([...first.events, ...second.events].map(event => event.data), ["1\n", "2"]);
});
