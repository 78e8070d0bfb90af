// The server that a team might write for itself: bun server.js PORT
// It stores nothing. All the events of one turn of the loop reach a subscriber in one write.
/* global Bun */

const subscribers = new Map(); // topic -> Set of stream controllers
const pending = new Map(); // topic -> the text of this turn's events
const encoder = new TextEncoder();

function flush() {
  for (const [topic, text] of pending) {
    const bytes = encoder.encode(text);
    for (const stream of subscribers.get(topic) ?? []) {
      stream.write(bytes);
      stream.flush();
    }
  }
  pending.clear();
}

function publish(topic, data) {
  if (pending.size === 0) setImmediate(flush);
  pending.set(topic, `${pending.get(topic) ?? ""}data: ${data}\n\n`);
  return new Response(null);
}

function subscribe(topic, signal) {
  if (!subscribers.has(topic)) subscribers.set(topic, new Set());
  const pull = (stream) => {
    subscribers.get(topic).add(stream);
    stream.write(":\n\n");
    stream.flush();
    return new Promise((resolve) => {
      signal.addEventListener("abort", () => resolve(subscribers.get(topic).delete(stream)));
    });
  };
  const headers = { "Content-Type": "text/event-stream" };
  return new Response(new ReadableStream({ type: "direct", pull }), { headers });
}

Bun.serve({
  hostname: "127.0.0.1",
  port: Number(process.argv[2]),
  idleTimeout: 0,
  async fetch(request) {
    const topic = new URL(request.url).searchParams.get("topic");
    if (topic === null) return new Response("ok");
    if (request.method === "POST") return publish(topic, await request.text());
    return subscribe(topic, request.signal);
  },
});
