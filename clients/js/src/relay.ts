// Sends a stream to `POST /events?split=…`, and sends it again if the connection fails.
//
// The broker skips the events that it has already stored under the request's idempotency key, so a
// retry sends the body from its start. The body is kept in memory for that, within limits.

import type { PublishOptions } from "./commands.js";
import { type Endpoint, withQuery } from "./endpoint.js";
import { randomKey, Retries } from "./retry.js";

/** A relay that has sent more than this goes on, but cannot be retried. */
const MAX_KEPT_BYTES = 16 * 1024 * 1024;
/** The broker keeps a key for ten minutes. A later retry would store the first events twice. */
const MAX_KEPT_MS = 9 * 60 * 1000;

export type RelaySource = ReadableStream<Uint8Array | string>;

export interface RelayOptions extends Omit<PublishOptions, "event"> {
  /** How the source is divided into events. Default `"sse"`. */
  split?: "sse" | "lines";
  /** With `final`, the topic is abandoned unless some event has this name or data. */
  until?: string;
}

export interface RelayReply {
  id: string;
  events: number;
}

/** Lets a stream be read from its start several times, by one attempt after another. */
class RepeatableBody {
  /** Set if the source has failed. Sending it again would not help. */
  failure?: { error: unknown };

  readonly #reader: ReadableStreamDefaultReader<Uint8Array | string>;
  /** Promises, so that a chunk that a failed attempt was waiting for reaches the next attempt. */
  readonly #chunks = new Map<number, Promise<Uint8Array | undefined>>();
  readonly #keptUntil = Date.now() + MAX_KEPT_MS;
  #bytes = 0;

  constructor(source: RelaySource) {
    this.#reader = source.getReader();
  }

  get canRepeat(): boolean {
    return this.#bytes <= MAX_KEPT_BYTES && Date.now() < this.#keptUntil;
  }

  open(): ReadableStream<Uint8Array> {
    let index = 0;
    return new ReadableStream({
      pull: async controller => {
        const chunk = this.#chunks.get(index) ?? this.#readSource();
        if (this.canRepeat) this.#chunks.set(index, chunk);
        else this.#chunks.delete(index);
        index++;
        const bytes = await chunk;
        if (bytes) controller.enqueue(bytes);
        else controller.close();
      },
    });
  }

  /** Tells the source that nothing more is wanted, which is how a model is stopped. */
  cancel(reason: unknown): void {
    this.#reader.cancel(reason).catch(() => {});
  }

  async #readSource(): Promise<Uint8Array | undefined> {
    try {
      const { value } = await this.#reader.read();
      const bytes = typeof value === "string" ? new TextEncoder().encode(value) : value;
      this.#bytes += bytes?.length ?? 0;
      return bytes;
    } catch (error) {
      this.failure = { error };
      throw error;
    }
  }
}

export async function relay(
  endpoint: Endpoint, topic: string, source: RelaySource, options: RelayOptions,
): Promise<RelayReply> {
  const { key = randomKey(), split = "sse", ...parameters } = options;
  const body = new RepeatableBody(source);
  const retries = new Retries(endpoint.retryTimeout);
  try {
    for (;;) {
      const attempt = new AbortController();
      const started = Date.now();
      try {
        const response = await endpoint.send({
          method: "POST",
          path: withQuery("events", { ...parameters, topic, split }),
          topics: [topic],
          headers: { "Idempotency-Key": key },
          body: () => body.open(),
          canRepeat: () => body.canRepeat,
          signal: attempt.signal,
        });
        return await response.json() as RelayReply;
      } catch (error) {
        attempt.abort();
        if (body.failure) throw body.failure.error;
        if (!body.canRepeat) throw error;
        // An attempt that lasted this long was working, so its failure starts a new outage.
        if (Date.now() - started > endpoint.retryTimeout) retries.reset();
        await retries.wait(error);
      }
    }
  } catch (error) {
    body.cancel(error);
    throw error;
  }
}
