// Sends requests to one broker, with the current token, and renews the token when it is refused.

import { BrokerError, responseError } from "./errors.js";

/** A token, or a function that fetches a new one. It is told the topics that are needed now. */
export type TokenSource =
  | string
  | ((request: { topics: string[] }) => string | undefined | Promise<string | undefined>);

export interface BrokerOptions {
  token?: TokenSource;
  /** `"include"` sends cookies to a broker on another origin. */
  credentials?: RequestCredentials;
  /** Reconnect a stream that has been silent for this many milliseconds. Default 45,000. */
  idleTimeout?: number;
  /** Keep retrying a publish, a relay or an AI answer for this many milliseconds. Default 30,000. */
  retryTimeout?: number;
  /** Used instead of the global `fetch`. */
  fetch?: typeof fetch;
}

export interface BrokerRequest {
  method: "GET" | "POST";
  /** Relative to the broker's URL, with the query. */
  path: string;
  topics: string[];
  headers?: Record<string, string>;
  /** A function, because a request is sent again after a token is renewed. */
  body?: () => BodyInit;
  /** False once `body` can no longer give the same bytes again. */
  canRepeat?: () => boolean;
  signal?: AbortSignal;
}

export class Endpoint {
  readonly idleTimeout: number;
  readonly retryTimeout: number;
  readonly #base: URL;
  readonly #options: BrokerOptions;
  /** A promise, so that concurrent requests share one call of the token function. */
  #token?: Promise<string | undefined>;

  constructor(url: string | URL, options: BrokerOptions) {
    // Node.js has no location, so only a page may give a relative URL.
    this.#base = new URL(url, (globalThis.location as Location | undefined)?.href);
    if (!/^https?:$/.test(this.#base.protocol)) {
      throw new TypeError(`the broker's URL must start with http:// or https://, not ${this.#base.protocol}`);
    }
    if (!this.#base.pathname.endsWith("/")) this.#base.pathname += "/";
    this.#options = options;
    this.idleTimeout = options.idleTimeout ?? 45_000;
    this.retryTimeout = options.retryTimeout ?? 30_000;
  }

  /** Makes the next request fetch a new token. */
  forgetToken(): void {
    this.#token = undefined;
  }

  /** Returns a successful response. Throws a BrokerError for any other, or what fetch throws. */
  async send(request: BrokerRequest): Promise<Response> {
    const mayRenew = this.#token !== undefined && typeof this.#options.token === "function";
    const token = this.#currentToken(request.topics);
    try {
      return await this.#sendWith(await token, request);
    } catch (error) {
      // A 403 counts too, because a new token may grant a topic that the old one did not.
      const refused = error instanceof BrokerError && (error.status === 401 || error.status === 403);
      if (!refused || !mayRenew) throw error;
      if (this.#token === token) this.forgetToken();
      if (request.canRepeat?.() === false) throw error;
    }
    return this.#sendWith(await this.#currentToken(request.topics), request);
  }

  #currentToken(topics: string[]): Promise<string | undefined> {
    const source = this.#options.token;
    if (typeof source !== "function") return Promise.resolve(source);
    if (this.#token) return this.#token;

    // Every request waits for this call, so one that never returns must count as a failure.
    let timer: ReturnType<typeof setTimeout>;
    const timeout = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error("the token function did not return in time")), this.idleTimeout);
    });
    this.#token = Promise.race([Promise.resolve({ topics }).then(source), timeout])
      .finally(() => clearTimeout(timer))
      .catch((error: unknown) => {
        this.forgetToken();
        throw error;
      });
    return this.#token;
  }

  async #sendWith(token: string | undefined, request: BrokerRequest): Promise<Response> {
    const send = this.#options.fetch ?? fetch;
    // Node.js requires `duplex` for a body that is a stream.
    const init: RequestInit & { duplex: "half" } = {
      method: request.method,
      headers: { ...request.headers, ...token ? { Authorization: `Bearer ${token}` } : {} },
      body: request.body?.(),
      credentials: this.#options.credentials,
      signal: request.signal,
      duplex: "half",
    };
    const response = await send(new URL(request.path, this.#base).href, init);
    if (!response.ok) throw await responseError(response);
    return response;
  }
}

type QueryValue = string | number | boolean | undefined;

/** A path with a query. An array repeats its parameter, and false or undefined leaves it out. */
export function withQuery(path: string, parameters: Record<string, QueryValue | string[]>): string {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) {
      if (value !== undefined && value !== false) query.append(name, value === true ? "1" : `${value}`);
    }
  }
  return `${path}?${query.toString()}`;
}
