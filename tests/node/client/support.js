// What the client's tests share. tests/e2e/clients/test_js_client.py starts the brokers.

import { createHmac, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Broker } from "sse-broker-client";

/** One broker, or the nodes of a cluster. */
export const URLS = process.env.BROKERS.split(" ");
export const BROKER = URLS[0];

export function mint({ subscribe = ["*"], seconds = 600, sub } = {}) {
  const encode = value => Buffer.from(JSON.stringify(value)).toString("base64url");
  const now = Date.now() / 1000;
  const claims = { sub, iat: now, exp: now + seconds, sse: { subscribe, publish: ["*"], admin: ["*"] } };
  const text = `${encode({ alg: "HS256" })}.${encode(claims)}`;
  return `${text}.${createHmac("sha256", process.env.BROKER_SECRET).update(text).digest("base64url")}`;
}

export const backend = new Broker(BROKER, { token: mint() });

/** Topic names that no other test uses. */
export function newTopics(...names) {
  const prefix = randomUUID().slice(0, 8);
  return names.map(name => `${prefix}/${name}`);
}

export async function waitUntil(condition) {
  const deadline = Date.now() + 20_000;
  while (!await condition()) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${condition}`);
    await sleep(2);
  }
}

/** Subscribes for the length of a test, and records what each callback is given. */
export function record(context, topics, { broker = backend, ...options } = {}) {
  const seen = { events: [], data: [], gaps: [], ends: [], errors: [], disconnects: [], connects: 0 };
  seen.subscription = broker.subscribe(topics, {
    onEvent(event) {
      seen.events.push(event);
      seen.data.push(event.data);
    },
    onGap: gap => seen.gaps.push(gap),
    onEnd: end => seen.ends.push(end),
    onError: (error, refused) => seen.errors.push([error.code ?? error.message, refused]),
    onDisconnect: reason => seen.disconnects.push(reason),
    onConnect: () => seen.connects++,
    ...options,
  });
  context.after(() => seen.subscription.close());
  return seen;
}

/** Publishes a last event and waits for it, so that every earlier one has arrived. */
export async function drain(seen, topic) {
  const { id } = await backend.publish(topic, "last");
  await waitUntil(() => seen.events.some(event => event.id === id));
  return seen.data.slice(0, -1);
}

/** A client whose requests pass through `intercept(send, url, init)`. */
export function intercepted(intercept, options = {}) {
  const through = (url, init) => intercept(() => fetch(url, init), new URL(url), init);
  return new Broker(BROKER, { token: mint(), fetch: through, ...options });
}

/** The same response, with a connection that fails after this many bytes. */
export function cutAfter(response, limit) {
  if (response.status !== 200) return response;
  const reader = response.body.getReader();
  const body = new ReadableStream({
    async pull(controller) {
      if (limit <= 0) throw new TypeError("the test cut the connection");
      const { done, value } = await reader.read();
      if (done) return controller.close();
      controller.enqueue(value.subarray(0, limit));
      limit -= value.length;
    },
  }, { highWaterMark: 0 });
  return new Response(body, { headers: response.headers });
}
