// Reads `GET /events` across any number of connections. The caller keeps the cursor, because only
// it knows which events it has dealt with.

import { createParser, type EventSourceMessage } from "eventsource-parser";

import { type Endpoint, withQuery } from "./endpoint.js";
import { BrokerError, isRefusal } from "./errors.js";
import { backoff, sleep } from "./retry.js";

/** Used until the broker has sent its own `retry`. */
const DEFAULT_RETRY_MS = 1000;

export interface StreamRequest {
  topics: string[];
  /** The topics that a new token must grant, if they are more than `topics`. */
  tokenTopics?: string[];
  cursor: string | undefined;
  parameters: Record<string, string | number | boolean | undefined>;
}

export interface StreamOptions {
  /** Called before each connection. */
  request: () => StreamRequest;
  /** Called before each wait to reconnect, with the reason in `broker.bye` or `"network"`. */
  onDisconnect: (reason: string, cause: unknown) => void;
  signal: AbortSignal;
}

/**
 * Yields every event but `broker.bye`, and reconnects after any end. Returns when the signal is
 * aborted or the broker answers 204. Throws a BrokerError if the broker refuses the request.
 */
export async function* readStream(
  endpoint: Endpoint, { request, onDisconnect, signal }: StreamOptions,
): AsyncGenerator<EventSourceMessage, void> {
  let retry = DEFAULT_RETRY_MS;
  let failures = 0;
  while (!signal.aborted) {
    let reason = "network";
    let cause: unknown;
    try {
      const finished = yield* readConnection(endpoint, request(), signal, {
        onRetry: milliseconds => { retry = milliseconds; },
        onOpen: () => { failures = 0; },
        onBye: byeReason => { reason = byeReason; },
      });
      if (finished) return;
    } catch (error) {
      if (isRefusal(error) && !signal.aborted) throw error;
      cause = error;
    }
    if (signal.aborted) return;
    if (reason === "token_expired" || reason === "revoked") endpoint.forgetToken();
    onDisconnect(reason, cause);
    // The delay that comes with broker.bye is already random.
    await sleep(reason === "network" ? backoff(retry, ++failures, cause) : retry, signal);
  }
}

interface ConnectionCallbacks {
  onRetry: (milliseconds: number) => void;
  onOpen: () => void;
  onBye: (reason: string) => void;
}

/** Yields the events of one response. Returns true for a 204. */
async function* readConnection(
  endpoint: Endpoint, request: StreamRequest, signal: AbortSignal, callbacks: ConnectionCallbacks,
): AsyncGenerator<EventSourceMessage, boolean> {
  const connection = new AbortController();
  const abort = (): void => connection.abort();
  signal.addEventListener("abort", abort);

  // A connection that a network change has broken reports no error, but its heartbeats stop.
  async function unlessSilent<T>(operation: Promise<T>): Promise<T> {
    const timer = setTimeout(abort, endpoint.idleTimeout);
    return operation.finally(() => clearTimeout(timer));
  }

  try {
    const response = await unlessSilent(open(endpoint, request, connection.signal));
    if (!response.body || response.status === 204) return true;
    const messages: EventSourceMessage[] = [];
    const parser = createParser({ onEvent: message => messages.push(message), onRetry: callbacks.onRetry });
    const decoder = new TextDecoder();
    const reader = response.body.getReader();
    for (;;) {
      const { done, value } = await unlessSilent(reader.read());
      if (done) return false;
      parser.feed(decoder.decode(value, { stream: true }));
      for (const message of messages.splice(0)) {
        if (signal.aborted) return false;
        if (message.event === "broker.open") callbacks.onOpen();
        if (message.event !== "broker.bye") yield message;
        else callbacks.onBye((JSON.parse(message.data) as { reason: string }).reason);
      }
    }
  } finally {
    signal.removeEventListener("abort", abort);
    abort();
  }
}

async function open(endpoint: Endpoint, request: StreamRequest, signal: AbortSignal): Promise<Response> {
  const response = await endpoint.send({
    method: "GET",
    path: withQuery("events", { topic: request.topics, ...request.parameters }),
    topics: request.tokenTopics ?? request.topics,
    // The cursor goes in a header so that the URL, and a browser's cached preflight, stay the same.
    headers: { Accept: "text/event-stream", ...request.cursor ? { "Last-Event-ID": request.cursor } : {} },
    signal,
  });
  const type = response.headers.get("Content-Type");
  if (response.status !== 204 && !type?.startsWith("text/event-stream")) {
    const message = `the response is ${type ?? "untyped"} and not an event stream; check the broker's URL`;
    throw new BrokerError("not_a_stream", message, response.status);
  }
  return response;
}
