// Subscribing: changing the topics, ends, gaps, tokens and reconnection.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Broker } from "sse-broker-client";

import {
  backend, BROKER, cutAfter, drain, intercepted, mint, newTopics, record, waitUntil,
} from "./support.js";

async function publishAll(topic, ...values) {
  for (const value of values) await backend.publish(topic, value);
}

test("an event arrives with its topic, name, id and exact text", async t => {
  const [topic] = newTopics("a b&c=é");
  const seen = record(t, topic);
  await seen.subscription.ready;
  const { id } = await backend.publish(topic, " two\nlines 🙂\n", { event: "note" });
  await backend.publish(topic, "");
  await drain(seen, topic);
  assert.deepEqual(seen.events[0], { id, topic, event: "note", data: " two\nlines 🙂\n" });
  assert.deepEqual([seen.events[1].event, seen.events[1].data], ["message", ""]);
});

test("added topics start as each one asks, and share one connection", async t => {
  const [first, live, latest, all, two] = newTopics("first", "live", "latest", "all", "two");
  const sub = first;
  const seen = record(t, first, { broker: new Broker(BROKER, { token: mint({ sub }) }) });
  await seen.subscription.ready;
  for (const topic of [live, latest, all, two]) await publishAll(topic, "1", "2", "3");
  await Promise.all([
    seen.subscription.add(live),
    seen.subscription.add(latest, { replay: "latest" }),
    seen.subscription.add(all, { replay: "all" }),
    seen.subscription.add(two, { replay: 2 }),
  ]);
  await drain(seen, live);
  const of = topic => seen.events.filter(event => event.topic === topic).map(event => event.data).join();
  assert.deepEqual([live, latest, all, two].map(of), ["last", "3", "1,2,3", "2,3"]);
  await waitUntil(async () => (await backend.call("streams", { subject: sub })).streams.length === 1);
  assert.deepEqual([seen.connects, seen.disconnects], [1, []]);
});

test("a topic that is added again starts with its latest value again", async t => {
  const [other, topic] = newTopics("other", "topic");
  await publishAll(topic, "old", "new");
  const seen = record(t, [other, topic], { replay: "latest" });
  await seen.subscription.ready;
  seen.subscription.drop(topic);
  await seen.subscription.add(topic, { replay: "latest" });
  assert.deepEqual(await drain(seen, other), ["new", "new"]);
});

test("a wildcard's replay leaves out a topic that is already received", async t => {
  const [one, two, wildcard] = newTopics("1", "2", "*");
  const seen = record(t, one);
  await seen.subscription.ready;
  await publishAll(one, "one");
  await publishAll(two, "two");
  await seen.subscription.add(wildcard, { replay: "latest" });
  assert.deepEqual(await drain(seen, one), ["one", "two"]);
});

test("a topic that is dropped in a callback gets none of the events already received", async t => {
  const [dropped, kept] = newTopics("dropped", "kept");
  await publishAll(dropped, "1", "2");
  await publishAll([dropped, kept], "both");
  const data = [];
  const { subscription } = record(t, [dropped, kept], {
    replay: "all",
    onEvent(event) {
      data.push(event.data);
      subscription.drop(dropped);
    },
  });
  await subscription.ready;
  await waitUntil(() => data.length >= 2);
  assert.deepEqual(data, ["1", "both"]);
});

test("losses on a topic from before it was added are no gap", async t => {
  const [quiet, name] = newTopics("quiet", "ticker");
  const seen = record(t, quiet);
  await seen.subscription.ready;
  await publishAll(`newest/${name}`, "1", "2", "3");
  await seen.subscription.add(`newest/${name}`, { replay: "latest" });
  assert.deepEqual([await drain(seen, quiet), seen.gaps], [["3"], []]);
});

test("resuming across lost events reports a gap, unless they are conflated", async t => {
  const topic = `newest/${newTopics("ticker")}`;
  const { id: lastEventId } = await backend.publish(topic, "1");
  await publishAll(topic, "2", "3");
  const [plain, conflated] = [false, true].map(conflate => record(t, topic, { lastEventId, conflate }));
  await Promise.all([plain.subscription.ready, conflated.subscription.ready]);
  assert.deepEqual([plain.gaps, plain.data], [[{ reason: "evicted", certain: true }], ["3"]]);
  assert.deepEqual([conflated.gaps, conflated.data], [[], ["3"]]);
});

test("a later subscription resumes from lastEventId", async t => {
  const [topic] = newTopics("a");
  const earlier = record(t, topic);
  await earlier.subscription.ready;
  await drain(earlier, topic);
  earlier.subscription.close();
  await publishAll(topic, "missed");
  const later = record(t, topic, { lastEventId: earlier.subscription.lastEventId });
  assert.deepEqual(await drain(later, topic), ["missed"]);
  assert.throws(() => earlier.subscription.add(topic), /closed/);
});

test("each end is reported once, and its topic is dropped", async t => {
  const [a, b, silent, earlier, unseen] = newTopics("a", "b", "silent", "earlier", "unseen");
  await backend.publish([earlier, unseen], "text", { final: true });
  const seen = record(t, [a, b, silent]);
  await seen.subscription.add(earlier, { replay: "all" });
  await seen.subscription.add(unseen);
  await backend.finish([a, b]);
  await backend.publish(silent, "start", { finish_after: "50ms" });
  await waitUntil(() => seen.subscription.topics.length === 0);
  assert.deepEqual(Object.fromEntries(seen.ends.map(end => [end.topic, end.reason])), {
    [earlier]: "finished", [unseen]: "already_ended", [a]: "finished", [b]: "finished", [silent]: "abandoned",
  });
  assert.deepEqual([seen.ends.length, seen.data], [5, ["text", "start"]]);
});

test("a deletion is reported", async t => {
  const [topic] = newTopics("a");
  const deleted = [];
  const seen = record(t, topic, { onDeleted: selector => deleted.push(selector) });
  await seen.subscription.ready;
  await drain(seen, topic);
  await backend.call("delete", { topic });
  await drain(seen, topic);
  assert.deepEqual(deleted, [topic]);
});

test("an expired token is renewed, and nothing is lost meanwhile", async t => {
  const [topic] = newTopics("a");
  let calls = 0;
  async function token() {
    if (++calls === 1) return mint({ seconds: 1.5 });
    if (calls === 2) throw new Error("the application is down");
    await publishAll(topic, "meanwhile");
    return mint();
  }
  const seen = record(t, topic, { broker: new Broker(BROKER, { token }) });
  await waitUntil(() => seen.connects === 2);
  assert.deepEqual([await drain(seen, topic), seen.disconnects], [["meanwhile"], ["token_expired", "network"]]);
});

test("a token function that never returns is called again", async t => {
  let calls = 0;
  const token = () => ++calls === 1 ? new Promise(() => {}) : mint();
  const seen = record(t, "a", { broker: new Broker(BROKER, { token, idleTimeout: 500 }) });
  await waitUntil(() => seen.connects > 0);
  assert.equal(calls, 2);
});

test("a token is renewed for an added topic, and a refused topic fails alone", async t => {
  const [first, granted, secret] = newTopics("first", "granted", "secret");
  const token = ({ topics }) => mint({ subscribe: topics.filter(topic => topic !== secret) });
  const seen = record(t, first, { broker: new Broker(BROKER, { token }) });
  await seen.subscription.ready;
  const [accepted, refused] = [granted, secret].map(topic => seen.subscription.add(topic));
  await accepted;
  await assert.rejects(refused, { name: "BrokerError", code: "forbidden", status: 403 });
  await publishAll(granted, "granted");
  assert.deepEqual([await drain(seen, first), seen.errors], [["granted"], [["forbidden", [secret]]]]);
});

test("a topic beyond limits.selectors is refused, and the others go on", async t => {
  const topics = newTopics(...Array(101).keys());
  const seen = record(t, topics.slice(0, 100));
  await assert.rejects(seen.subscription.add(topics[100]), { code: "bad_request" });
  await drain(seen, topics[0]);
  assert.equal(seen.subscription.topics.length, 100);
});

test("a revoked token that cannot be renewed ends the subscription with an error", async t => {
  const [topic] = newTopics("a");
  const seen = record(t, topic, { broker: new Broker(BROKER, { token: mint({ sub: topic }) }) });
  await seen.subscription.ready;
  await backend.call("revoke", { subject: topic });
  await waitUntil(() => seen.errors.length);
  // The client may first reconnect to a worker that the revocation is about to reach.
  assert.deepEqual([...new Set(seen.disconnects)], ["revoked"]);
  assert.deepEqual(seen.errors, [["unauthorized", [topic]]]);
});

test("it resumes after a cut, a proxy's error and a silent connection", async t => {
  const [topic] = newTopics("a");
  await publishAll(topic, "1", "2", "3", "4");
  const headers = { "Content-Type": "text/event-stream" };
  const silence = signal => new ReadableStream({
    start: controller => signal.addEventListener("abort", () => controller.error(signal.reason)),
  });
  const failures = [
    async send => cutAfter(await send(), 250),
    () => new Response("<h1>Bad Gateway</h1>", { status: 502 }),
    (send, url, init) => new Response(silence(init.signal), { headers }),
  ];
  const broker = intercepted((...request) => (failures.shift() ?? (send => send()))(...request), { idleTimeout: 1000 });
  const seen = record(t, topic, { broker, replay: "all" });
  await seen.subscription.ready;
  assert.deepEqual([seen.data, seen.disconnects.slice(0, 3)], [["1", "2", "3", "4"], Array(3).fill("network")]);
});

test("a node that lags while a topic is added loses no event", async t => {
  const [old, added] = newTopics("old", "added");
  let requests = 0;
  const broker = intercepted(async send => {
    requests++;
    if (requests === 2) await publishAll(old, "while adding");
    if (requests !== 3) return send();
    const body = `event: broker.caught_up\ndata: {"complete":true}\nid: ${stale}\n\n`;
    return new Response(body, { headers: { "Content-Type": "text/event-stream" } });
  });
  const seen = record(t, old, { broker });
  await seen.subscription.ready;
  const stale = seen.subscription.lastEventId;
  await seen.subscription.add(added);
  assert.deepEqual(await drain(seen, old), ["while adding"]);
});

test("a callback that throws is reported, and the stream goes on", async t => {
  const [topic] = newTopics("a");
  await publishAll(topic, "1", "2");
  const seen = record(t, topic, { replay: "all", onEvent: event => { throw new Error(event.data); } });
  await seen.subscription.ready;
  assert.deepEqual(seen.errors, [["1", []], ["2", []]]);
});

test("a URL that is not a broker's is an error", async t => {
  assert.throws(() => new Broker("localhost:8080"), /must start with http/);
  const page = intercepted(() => new Response("<html>", { headers: { "Content-Type": "text/html" } }));
  await assert.rejects(record(t, "a", { broker: page }).subscription.ready, { code: "not_a_stream" });
  const wrongPath = new Broker(`${BROKER}/wrong`);
  await assert.rejects(record(t, "a", { broker: wrongPath }).subscription.ready, { status: 404 });
});
