// Waiting between attempts.

import { BrokerError, isRefusal } from "./errors.js";

const LONGEST_BACKOFF_MS = 15_000;
const FIRST_WRITE_RETRY_MS = 100;

/** Resolves after the delay, or as soon as the signal is aborted. */
export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise(resolve => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    signal?.addEventListener("abort", wake);
  });
}

/**
 * The delay after some failures in a row. It is at least `base`, and is random so that the clients
 * of a broker that has crashed do not all return at the same moment.
 */
export function backoff(base: number, failures: number, error?: unknown): number {
  const ceiling = Math.min(base * 2 ** failures, LONGEST_BACKOFF_MS);
  const requested = error instanceof BrokerError ? error.retryAfter ?? 0 : 0;
  return Math.max(base, requested, ceiling * (0.5 + Math.random() / 2));
}

/** Counts the failures of a request that is safe to repeat, and gives up after `timeout`. */
export class Retries {
  #failures = 0;
  #deadline = 0;

  constructor(private readonly timeout: number) {}

  /** Waits until the next attempt is due. Throws the error if there should be none. */
  async wait(error: unknown): Promise<void> {
    if (this.#failures === 0) this.#deadline = Date.now() + this.timeout;
    const remaining = this.#deadline - Date.now();
    if (isRefusal(error) || remaining <= 0) throw error;
    const delay = backoff(FIRST_WRITE_RETRY_MS, this.#failures++, error);
    await sleep(Math.min(delay, remaining));
  }

  reset(): void {
    this.#failures = 0;
  }
}

/** A new idempotency key. Node.js 18 and pages without HTTPS lack crypto.randomUUID(). */
export function randomKey(): string {
  return Array.from({ length: 3 }, () => Math.random().toString(36).slice(2)).join("");
}
