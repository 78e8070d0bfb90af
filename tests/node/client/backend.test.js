// Publishing and the HTTP API.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Broker } from "sse-broker-client";

import { backend, BROKER, intercepted, mint, newTopics, waitUntil } from "./support.js";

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

/** A stream that the test writes to. `cancelled` is the reason with which its reader gave up. */
function source() {
  const result = {};
  result.stream = new ReadableStream({
    start: controller => { result.controller = controller; },
    cancel: reason => { result.cancelled = reason; },
  });
  return result;
}

const waitForEvents = (topic, count) => waitUntil(async () => (await backend.topic(topic)).events === count);

test("a relay publishes each event as it arrives, and finishes the topic", async () => {
  const [topic] = newTopics("a");
  const { stream, controller } = source();
  const relayed = backend.relay(topic, stream, { split: "lines", final: true });
  controller.enqueue("é\ntw");
  await waitForEvents(topic, 1);
  controller.enqueue(new TextEncoder().encode("o\n"));
  controller.close();
  assert.equal((await relayed).events, 2);
  assert.deepEqual([await stored(topic), (await backend.topic(topic)).state], [["é", "two"], "finished"]);
});

test("a relay that is sent again stores each event once", async () => {
  const [topic] = newTopics("a");
  let attempts = 0;
  const broker = intercepted(async send => {
    const response = await send();
    return ++attempts === 1 ? new Response("", { status: 502 }) : response;
  });
  await broker.relay(topic, new Response("data: 1\n\ndata: 2\n\n").body, { final: true });
  assert.deepEqual([attempts, await stored(topic)], [2, ["1", "2"]]);
});

test("finishing the topic ends a paused relay and cancels its source", async () => {
  const [topic] = newTopics("a");
  const paused = source();
  const refused = assert.rejects(backend.relay(topic, paused.stream), { code: "topic_finished" });
  paused.controller.enqueue("data: 1\n\n");
  await waitForEvents(topic, 1);
  await backend.finish(topic);
  await refused;
  assert.equal(paused.cancelled.code, "topic_finished");
});

test("a source that fails abandons the topic", async () => {
  const [topic] = newTopics("a");
  const { stream, controller } = source();
  const failed = assert.rejects(backend.relay(topic, stream, { final: true }), /the model died/);
  controller.enqueue("data: 1\n\n");
  await waitForEvents(topic, 1);
  controller.error(new Error("the model died"));
  await failed;
  await waitUntil(async () => (await backend.topic(topic)).state === "abandoned");
});

test("a relay whose body is no longer kept is not sent again with a new token", async () => {
  let attempts = 0;
  const broker = new Broker(BROKER, {
    token: () => "token",
    fetch: async (url, { body }) => {
      if (!url.includes("split=")) return Response.json({});
      attempts++;
      await new Response(body).arrayBuffer();
      return Response.json({ error: { code: "unauthorized", message: "expired" } }, { status: 401 });
    },
  });
  // Only a token that an earlier request fetched is renewed.
  await broker.topic("a");
  await assert.rejects(broker.relay("a", new Response(new Uint8Array(17 << 20)).body), { status: 401 });
  assert.equal(attempts, 1);
});
