// Adds and drops topics at random while events are published and connections are cut.
//
// Each topic's events are numbered from 1. For as long as a topic is added, its numbers must arrive
// in order, with none missing or repeated, and must start where add() promises.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Broker } from "sse-broker-client";

import { backend, cutAfter, mint, newTopics, URLS, waitUntil } from "./support.js";

const SEEDS = Number(process.env.SEEDS);
const STEPS = 60;

/** Returns a function that gives whole numbers below its argument. */
function seeded(seed) {
  let state = seed * 7919;
  return limit => {
    state = state * 48271 % 2147483647;
    return state % limit;
  };
}

/** A client that picks a node for each request, and loses some of its connections at any byte. */
function unreliableBroker(random) {
  async function unreliableFetch(url, init) {
    const { pathname, search } = new URL(url);
    const response = await fetch(URLS[random(URLS.length)] + pathname + search, init);
    return random(3) === 0 ? cutAfter(response, random(1200)) : response;
  }
  return new Broker(URLS[0], { token: mint(), fetch: unreliableFetch });
}

/** Publishes without pause. `sent` and `stored` bound the last number of each topic. */
function startPublisher(topics, random) {
  const zeros = () => Object.fromEntries(topics.map(topic => [topic, 0]));
  const publisher = { sent: zeros(), stored: zeros(), running: true };
  publisher.done = (async () => {
    while (publisher.running) {
      const chosen = Array.from({ length: 1 + random(4) }, () => topics[random(topics.length)]);
      await backend.batch(chosen.map(topic => ({ cmd: "publish", topic, data: ++publisher.sent[topic] })));
      Object.assign(publisher.stored, publisher.sent);
    }
  })();
  return publisher;
}

/** Checks the numbers that one topic received between its add() and its drop(). */
function checkPeriod({ topic, replay, numbers, storedAtAdd, sentAtStart }) {
  if (numbers.length === 0) return;
  const [first] = numbers;
  const context = `${topic} with replay ${replay}: ${numbers}`;
  assert.deepEqual(numbers, numbers.map((_, index) => first + index), context);
  if (replay === "all") return assert.equal(first, 1, context);
  const offset = replay === "latest" ? 0 : 1;
  // A cluster node may not have read the newest events yet, and then starts earlier.
  if (URLS.length === 1) assert.ok(first >= storedAtAdd + offset, `started early; ${context}`);
  assert.ok(first <= Math.max(1, sentAtStart + offset), `started late; ${context}`);
}

async function runSeed(context, seed) {
  const random = seeded(seed);
  const topics = newTopics(..."abcde");
  const publisher = startPublisher(topics, seeded(seed + 1000));
  const periods = [];
  const current = new Map();
  const surprises = [];
  const subscription = unreliableBroker(seeded(seed + 2000)).subscribe([], {
    onEvent: event => (current.get(event.topic)?.numbers ?? surprises).push(Number(event.data)),
    onGap: gap => surprises.push(gap),
    onError: error => surprises.push(error),
  });
  context.after(() => {
    publisher.running = false;
    subscription.close();
  });

  function add(topic) {
    const replay = [undefined, "latest", "all"][random(3)];
    const period = { topic, replay, numbers: [], storedAtAdd: publisher.stored[topic] };
    period.started = subscription.add(topic, { replay }).then(() => { period.sentAtStart = publisher.sent[topic]; });
    periods.push(period);
    current.set(topic, period);
  }

  for (let step = 0; step < STEPS; step++) {
    const topic = topics[random(topics.length)];
    if (current.delete(topic)) subscription.drop(topic);
    else add(topic);
    const pause = random(4);
    if (pause === 0) await current.get(topic)?.started;
    else if (pause > 1) await sleep(random(15));
  }
  topics.filter(topic => !current.has(topic)).forEach(add);
  await Promise.all(periods.map(period => period.started));
  publisher.running = false;
  await publisher.done;
  for (const topic of topics) await backend.publish(topic, ++publisher.sent[topic]);
  await waitUntil(() => topics.every(topic => current.get(topic).numbers.at(-1) === publisher.sent[topic]));

  assert.deepEqual(surprises, []);
  periods.forEach(checkPeriod);
}

for (let seed = 1; seed <= SEEDS; seed++) {
  test(`no event is lost or repeated, with seed ${seed}`, context => runSeed(context, seed));
}
