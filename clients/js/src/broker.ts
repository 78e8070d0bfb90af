// The client's main class: subscribing, publishing and the HTTP API.

import type {
  Command, FailedReply, HistoryOptions, HistoryReply, PublishOptions, PublishReply, Reply, TopicReply,
} from "./commands.js";
import { type BrokerOptions, Endpoint } from "./endpoint.js";
import { relay, type RelayOptions, type RelayReply, type RelaySource } from "./relay.js";
import { randomKey, Retries } from "./retry.js";
import { type SubscribeOptions, Subscription } from "./subscription.js";

type Topics = string | string[];

/** One broker or cluster. It holds no connection until it is used. */
export class Broker {
  /** For this package's own modules. */
  readonly endpoint: Endpoint;

  /** `url` is the broker's address, with its `base_path` if it has one. */
  constructor(url: string | URL, options: BrokerOptions = {}) {
    this.endpoint = new Endpoint(url, options);
  }

  /** Opens one connection for these topics. More can be added to it later. */
  subscribe(topics: Topics, options: SubscribeOptions): Subscription {
    return new Subscription(this.endpoint, topics, options);
  }

  /** Publishes a string as it is, and any other value as JSON. Retries without publishing twice. */
  async publish(topic: Topics, data: unknown, options: PublishOptions = {}): Promise<PublishReply> {
    return this.#callWithRetries("publish", { ...options, topic, data, key: options.key ?? randomKey() });
  }

  /** Publishes each event of a stream as it arrives. It needs Node.js; see RelayOptions. */
  relay(topic: string, source: RelaySource, options: RelayOptions = {}): Promise<RelayReply> {
    return relay(this.endpoint, topic, source, options);
  }

  finish(topic: Topics): Promise<PublishReply> {
    return this.#callWithRetries("finish", { topic });
  }

  topic(topic: string): Promise<TopicReply> {
    return this.call("topic", { topic });
  }

  /** One page of retained events. */
  history(topic: Topics, options: HistoryOptions = {}): Promise<HistoryReply> {
    return this.call("history", { ...options, topic });
  }

  /** Runs any command of the HTTP API, once. Throws a BrokerError if it fails. */
  async call<Result extends Reply = Reply>(command: string, fields: object = {}): Promise<Result> {
    const response = await this.#post(command, JSON.stringify(fields), [fields]);
    return await response.json() as Result;
  }

  /** Runs commands in order, in one request. Each fails alone, so check every reply's `ok`. */
  async batch(commands: Command[]): Promise<(Reply | FailedReply)[]> {
    const body = commands.map(command => JSON.stringify(command) + "\n").join("");
    const lines = (await (await this.#post("batch", body, commands)).text()).split("\n");
    return lines.filter(line => line).map(line => JSON.parse(line) as Reply | FailedReply);
  }

  #post(command: string, body: string, requests: object[]): Promise<Response> {
    const topics = requests.flatMap(fields => (fields as { topic?: Topics }).topic ?? []);
    return this.endpoint.send({
      method: "POST",
      path: `api/${encodeURIComponent(command)}`,
      topics: [...new Set(topics)],
      headers: { "Content-Type": "application/json" },
      body: () => body,
      signal: AbortSignal.timeout(this.endpoint.idleTimeout),
    });
  }

  async #callWithRetries(command: string, fields: object): Promise<PublishReply> {
    // This is outside the loop so that data which is not JSON fails at once.
    const body = JSON.stringify(fields);
    const retries = new Retries(this.endpoint.retryTimeout);
    for (;;) {
      try {
        return await (await this.#post(command, body, [fields])).json() as PublishReply;
      } catch (error) {
        await retries.wait(error);
      }
    }
  }
}
