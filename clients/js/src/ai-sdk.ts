// A transport for the Vercel AI SDK's useChat that reads each answer from a topic.
//
// The application's chat routes answer with `{"topic": …}` instead of the stream. This module
// replaces that response with the topic's events, so the SDK's own transport does the rest: it
// builds the requests, and parses and validates the chunks.

import { DefaultChatTransport, type UIMessage } from "ai";

import type { Broker } from "./broker.js";
import type { Endpoint } from "./endpoint.js";
import { BrokerError } from "./errors.js";
import { readStream } from "./stream.js";

export type BrokerChatTransportOptions<Message extends UIMessage> =
  NonNullable<ConstructorParameters<typeof DefaultChatTransport<Message>>[0]> & { broker: Broker };

/** Resumes an answer after any interruption. An answer that cannot be completed is an error. */
export class BrokerChatTransport<Message extends UIMessage = UIMessage> extends DefaultChatTransport<Message> {
  constructor({ broker, ...options }: BrokerChatTransportOptions<Message>) {
    super({
      ...options,
      fetch: async (url, init) => {
        const response = await (options.fetch ?? fetch)(url, init);
        if (!response.ok || response.status === 204) return response;
        return new Response(answerBody(broker.endpoint, await topicIn(response), init?.signal));
      },
    });
  }
}

async function topicIn(response: Response): Promise<string> {
  const body = await response.json().catch(() => null) as { topic?: unknown } | null;
  if (typeof body?.topic === "string") return body.topic;
  throw new BrokerError("no_topic", 'the chat route must answer with JSON such as {"topic":"answer/1"}');
}

/** The answer as one uninterrupted event stream. */
function answerBody(endpoint: Endpoint, topic: string, signal?: AbortSignal | null): ReadableStream<Uint8Array> {
  const reading = new AbortController();
  const stop = (): void => reading.abort(signal?.reason);
  if (signal?.aborted) stop();
  signal?.addEventListener("abort", stop, { once: true });

  const chunks = readAnswer(endpoint, topic, reading.signal);
  const encoder = new TextEncoder();
  const asEvent = (data: string): Uint8Array => encoder.encode(`data: ${data.replaceAll("\n", "\ndata: ")}\n\n`);
  return new ReadableStream({
    async pull(controller) {
      try {
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(asEvent(value));
      } catch (error) {
        if (!(error instanceof BrokerError)) throw error;
        // Failing the stream would discard the chunks that the SDK has not processed yet.
        controller.enqueue(asEvent(JSON.stringify({ type: "error", errorText: `${error.code}: ${error.message}` })));
      }
    },
    async cancel() {
      stop();
      await chunks.return();
    },
  });
}

/** Yields the data of each event of a topic, from its first. Returns only if it was finished. */
async function* readAnswer(endpoint: Endpoint, topic: string, signal: AbortSignal): AsyncGenerator<string, void> {
  let cursor: string | undefined;
  let interruptedAt: number | undefined;
  const messages = readStream(endpoint, {
    signal,
    request: () => ({ topics: [topic], cursor, parameters: { replay: "all", missing: 204, deleted: "event" } }),
    onDisconnect(reason) {
      interruptedAt ??= Date.now();
      if (Date.now() - interruptedAt >= endpoint.retryTimeout) {
        throw new BrokerError("interrupted", `the answer was interrupted (${reason}), and could not be resumed`);
      }
    },
  });
  for await (const { id, event, data } of messages) {
    interruptedAt = undefined;
    if (event === "broker.gap") throw new BrokerError("gap", "part of the answer is no longer stored");
    if (event === "broker.deleted") throw new BrokerError("deleted", "the answer was deleted");
    if (event === "broker.end") {
      if ((JSON.parse(data) as { reason: string }).reason === "finished") return;
      throw new BrokerError("abandoned", "the answer's producer stopped before the end");
    }
    if (event?.startsWith("broker.")) continue;
    cursor = id;
    if (data !== "") yield data;
  }
  signal.throwIfAborted();
  throw new BrokerError("unknown_answer", "the broker does not have this answer");
}
