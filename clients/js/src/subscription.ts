// A changing set of topics on one connection.
//
// A stream's topics are fixed, so a change needs a new stream. Dropping a topic only resumes the
// others from the cursor. An added topic cannot share that cursor: the broker would ignore `replay`,
// and would send the topic's events, and its gaps, from before it was added. Adding therefore
// takes these requests, one after the other:
//
//   1. Read the added topics alone, with their replay, until `broker.caught_up`. Call its id P.
//   2. Read the current topics from their cursor until `broker.caught_up`. Call its id Q.
//   3. Check that Q is not before P, which can happen on a cluster node that lags. Ids are opaque,
//      but the broker picks the newest of several cursors and repeats it in `broker.open`. This
//      request names all the topics, so it also shows that the broker accepts them together.
//   4. Read all topics from P. The events between P and Q come again, and are skipped by their ids.

import type { EventSourceMessage } from "eventsource-parser";

import type { Endpoint } from "./endpoint.js";
import { isRefusal } from "./errors.js";
import { sleep } from "./retry.js";
import { anyCovers, intersect } from "./selectors.js";
import { readStream } from "./stream.js";

/** How many ids are remembered outside a change. A lagging node's P may precede delivered events. */
const REMEMBERED_IDS = 1000;
const LAGGING_NODE_DELAY_MS = 100;

export type Replay = "latest" | "all" | number;

export interface BrokerEvent {
  id: string;
  /** The first of the event's topics that the subscription selects. */
  topic: string;
  /** The event's name, or `"message"`. */
  event: string;
  data: string;
}

export interface Gap {
  reason: "evicted" | "unknown_cursor";
  certain: boolean;
}

export interface TopicEnd {
  topic: string;
  /** `already_ended` means that it ended before it was added, and the broker did not say how. */
  reason: "finished" | "abandoned" | "already_ended";
}

export interface AddOptions {
  /** Start with stored events: each topic's latest, all of them, or the last N. */
  replay?: Replay;
}

export interface SubscribeOptions extends AddOptions {
  /** Resume the first topics after this id. `replay` is then ignored. */
  lastEventId?: string;
  /** When behind, receive only each topic's newest event. */
  conflate?: boolean;
  onEvent: (event: BrokerEvent) => void;
  /** Events were missed. Fetch the current state from your application. */
  onGap?: (gap: Gap) => void;
  /** A topic has ended. If it was added by name, it has now been dropped. */
  onEnd?: (end: TopicEnd) => void;
  /** These topics were deleted. Without this callback, missed events of theirs count as a gap. */
  onDeleted?: (selector: string) => void;
  /** The stream is open and has caught up: at first, and again after each `onDisconnect`. */
  onConnect?: () => void;
  /** The stream was interrupted, and will be resumed. `reason` is an end reason, or `"network"`. */
  onDisconnect?: (reason: string, cause: unknown) => void;
  /** Topics were refused and have been dropped, or a callback threw. The default logs the error. */
  onError?: (error: unknown, topics: string[]) => void;
}

/** Topics that are read together, and how far they have been read. */
interface Group {
  topics: Set<string>;
  cursor?: string;
  replay?: Replay;
}

/** A topic that has been asked for. `started` settles the promise that add() returned. */
interface Wanted {
  promise: Promise<void>;
  started: () => void;
  refused: (error: unknown) => void;
}

/** The differences between the requests that are listed at the top of this file. */
interface Reading {
  /** Ends the reading when it returns true for an event. */
  until: (message: EventSourceMessage) => boolean;
  /** Selectors whose events another reading delivers. Present only in step 1. */
  leaveOut?: string[];
  /** Selectors to read besides the group's. */
  also?: () => string[];
}

const isCaughtUp = (message: EventSourceMessage): boolean => message.event === "broker.caught_up";

export class Subscription {
  /** Resolves when the first topics have started, as the promise of add() does. */
  readonly ready: Promise<void>;

  readonly #endpoint: Endpoint;
  readonly #options: SubscribeOptions;
  readonly #wanted = new Map<string, Wanted>();
  /** Each wanted topic is in exactly one of these three. */
  #current: Group = { topics: new Set() };
  #joining?: Group;
  readonly #waiting: Group[] = [];

  /** The ids of delivered events, oldest first. */
  readonly #delivered = new Set<string>();
  /** True from step 1 until step 4 has caught up. No id may be forgotten in that time. */
  #overlapping = false;

  #request?: { topics: string[]; abort: AbortController };
  /** True while the request is step 4 and has caught up, so that a change may interrupt it. */
  #live = false;
  #connected = false;
  #running = false;
  #closed = false;

  /** @internal Use Broker.subscribe(). */
  constructor(endpoint: Endpoint, topics: string | string[], options: SubscribeOptions) {
    if (typeof options.onEvent !== "function") throw new TypeError("subscribe() needs an onEvent function");
    this.#endpoint = endpoint;
    this.#options = options;
    this.ready = this.#add(topics, options.replay, options.lastEventId);
  }

  /** The topics that have been added and not dropped. */
  get topics(): string[] {
    return [...this.#wanted.keys()];
  }

  /** Where a later subscription to the same topics can resume. Undefined while topics are added. */
  get lastEventId(): string | undefined {
    return this.#overlapping || this.#waiting.length > 0 ? undefined : this.#current.cursor;
  }

  /**
   * Adds topics. Resolves when their replay has been delivered; every event that is published after
   * that will be delivered too. Rejects if the broker refuses one. Adding a topic twice does nothing.
   */
  add(topics: string | string[], options: AddOptions = {}): Promise<void> {
    return this.#add(topics, options.replay);
  }

  /** Drops topics, named as they were added. No event of theirs is delivered after this call. */
  drop(topics: string | string[]): void {
    for (const topic of [topics].flat()) {
      this.#remove(topic);
      if (this.#request?.topics.includes(topic)) this.#request.abort.abort();
    }
  }

  close(): void {
    this.#closed = true;
    this.drop(this.topics);
    this.#request?.abort.abort();
  }

  #add(names: string | string[], replay: Replay | undefined, cursor?: string): Promise<void> {
    if (this.#closed) throw new Error("the subscription is closed");
    const topics = [names].flat();
    for (const topic of topics.filter(name => !this.#wanted.has(name))) {
      this.#wanted.set(topic, newWanted());
      const group = this.#waiting.find(other => other.replay === replay && other.cursor === cursor);
      if (group) group.topics.add(topic);
      else this.#waiting.push({ topics: new Set([topic]), replay, cursor });
      if (this.#live) this.#request?.abort.abort();
    }
    if (!this.#running) void this.#run();
    const all = Promise.all(topics.map(async topic => this.#wanted.get(topic)?.promise)).then(() => {});
    // A refusal also goes to onError, so a caller need not wait for this promise.
    all.catch(() => {});
    return all;
  }

  #remove(topic: string): void {
    this.#wanted.get(topic)?.started();
    this.#wanted.delete(topic);
    for (const group of [this.#current, this.#joining, ...this.#waiting]) group?.topics.delete(topic);
  }

  async #run(): Promise<void> {
    this.#running = true;
    // Topics that are added in the same turn of the event loop then share their requests.
    await Promise.resolve();
    while (this.#wanted.size > 0) {
      const group = this.#waiting.shift();
      if (group) await this.#join(group);
      else await this.#follow();
    }
    this.#waiting.length = 0;
    this.#running = this.#connected = false;
  }

  /** Step 4, which lasts until there is something to add or nothing left to read. */
  async #follow(): Promise<void> {
    const until = (message: EventSourceMessage): boolean => {
      if (isCaughtUp(message)) {
        this.#live = true;
        this.#overlapping = false;
        this.#current.replay = undefined;
        this.#markStarted(this.#current);
        if (!this.#connected) this.#notify(() => this.#options.onConnect?.());
        this.#connected = true;
      }
      return this.#live && this.#waiting.length > 0;
    };
    try {
      await this.#read(this.#current, { until });
    } catch (error) {
      this.#refuse(this.#current, error);
    }
    this.#live = false;
  }

  /** Steps 1 to 3. */
  async #join(group: Group): Promise<void> {
    if (group.topics.size === 0) return;
    if (this.#current.topics.size === 0) {
      this.#current = group;
      this.#delivered.clear();
      return this.#follow();
    }
    this.#joining = group;
    this.#overlapping = true;
    try {
      const shared = intersect([...this.#current.topics], [...group.topics]);
      await this.#read(group, { until: isCaughtUp, leaveOut: shared });
      // Step 1 left these out, so step 2 must read them even if their old selector is dropped.
      const also = (): string[] => intersect(shared, [...group.topics]);
      if (await this.#catchUpWith(group, also)) {
        this.#current = { topics: new Set([...this.#current.topics, ...group.topics]), cursor: group.cursor };
        this.#markStarted(group);
      }
    } catch (error) {
      this.#refuse(group, error);
    }
    this.#joining = undefined;
  }

  /** Steps 2 and 3. False if the joining topics are all gone, so that there is nothing to merge. */
  async #catchUpWith(group: Group, also: () => string[]): Promise<boolean> {
    const current = this.#current;
    while (group.topics.size > 0) {
      try {
        if (current.cursor !== group.cursor) await this.#read(current, { until: isCaughtUp, also });
      } catch (error) {
        this.#refuse(current, error);
        return true;
      }
      if (current.topics.size === 0 || await this.#hasReached(current, group)) return true;
      await sleep(LAGGING_NODE_DELAY_MS);
    }
    return false;
  }

  /** Step 3. If the two cursors name the same place, the broker repeats the first. */
  async #hasReached(current: Group, group: Group): Promise<boolean> {
    const cursor = `${current.cursor ?? ""},${group.cursor ?? ""}`;
    const topics = (): string[] => [...current.topics, ...group.topics];
    for await (const message of this.#stream(topics, () => ({ cursor }), new AbortController())) {
      return message.id === current.cursor;
    }
    // A 204 with equal cursors cannot hide an event, and step 4 will get the same answer.
    return current.cursor === group.cursor;
  }

  /** Delivers a group's events. Returns early if it runs out of topics. Throws a refusal. */
  async #read(group: Group, reading: Reading): Promise<void> {
    const topics = (): string[] => [...new Set([...group.topics, ...reading.also?.() ?? []])];
    while (topics().length > 0) {
      const abort = new AbortController();
      for await (const message of this.#stream(topics, () => group, abort)) {
        if (abort.signal.aborted) break;
        // Resuming from the id of broker.open would turn a replay into all events since that place.
        if (message.event !== "broker.open" || !group.replay) group.cursor = message.id ?? group.cursor;
        this.#deliver(message, reading.leaveOut);
        if (reading.until(message) || topics().length === 0) return;
      }
      if (!abort.signal.aborted) {
        for (const topic of topics()) this.#end({ topic, reason: "already_ended" });
        return;
      }
      if (this.#live && this.#waiting.length > 0) return;
    }
  }

  #stream(
    topics: () => string[], start: () => Omit<Group, "topics">, abort: AbortController,
  ): AsyncGenerator<EventSourceMessage, void> {
    const { conflate, onDeleted } = this.#options;
    return readStream(this.#endpoint, {
      signal: abort.signal,
      request: () => {
        const { cursor, replay } = start();
        this.#request = { topics: topics(), abort };
        const parameters = {
          envelope: "json", caught_up: "event", deleted: onDeleted && "event", conflate, replay,
        };
        return { topics: this.#request.topics, tokenTopics: this.topics, cursor, parameters };
      },
      onDisconnect: (reason, cause) => {
        this.#connected = false;
        this.#notify(() => this.#options.onDisconnect?.(reason, cause));
      },
    });
  }

  #deliver(message: EventSourceMessage, leaveOut: string[] | undefined): void {
    const { id = "", event = "message" } = message;
    const options = this.#options;
    if (event === "broker.gap") return this.#notify(() => options.onGap?.(JSON.parse(message.data) as Gap));

    const isControl = event.startsWith("broker.");
    if (isControl && event !== "broker.end" && event !== "broker.deleted") return;
    const body = JSON.parse(message.data) as TopicEnd & { data: string };
    if (leaveOut && anyCovers(leaveOut, body.topic)) return;
    // One finish or delete command gives the same id to the events of all its topics.
    const isNew = this.#remember(isControl ? `${event} ${id} ${body.topic}` : id);
    // A replay was asked for, so it is delivered even if the topic was dropped and added again.
    if (!isNew && !leaveOut) return;

    if (event === "broker.end") this.#end(body);
    else if (event === "broker.deleted") this.#notify(() => options.onDeleted?.(body.topic));
    else this.#notify(() => options.onEvent({ id, topic: body.topic, event, data: body.data }));
  }

  /** False if the id was already known. */
  #remember(id: string): boolean {
    const isNew = !this.#delivered.delete(id);
    this.#delivered.add(id);
    if (!this.#overlapping && this.#delivered.size > 2 * REMEMBERED_IDS) {
      for (const old of [...this.#delivered].slice(0, -REMEMBERED_IDS)) this.#delivered.delete(old);
    }
    return isNew;
  }

  #end(end: TopicEnd): void {
    // A topic that is waiting to be added still has its replay to come.
    if (!this.#waiting.some(group => group.topics.has(end.topic))) this.#remove(end.topic);
    this.#notify(() => this.#options.onEnd?.(end));
  }

  #markStarted(group: Group): void {
    for (const topic of group.topics) this.#wanted.get(topic)?.started();
  }

  /** The broker refuses a whole request for one bad topic, so new topics are retried one by one. */
  #refuse(group: Group, error: unknown): void {
    const topics = [...group.topics];
    const mayBeOneTopic = isRefusal(error) && (error.status === 400 || error.status === 403);
    if (mayBeOneTopic && topics.length > 1 && group.cursor === undefined) {
      group.topics.clear();
      this.#waiting.unshift(...topics.map(topic => ({ topics: new Set([topic]), replay: group.replay })));
      return;
    }
    for (const topic of topics) this.#wanted.get(topic)?.refused(error);
    this.drop(topics);
    this.#report(error, topics);
  }

  /** Runs a callback of the application. Its failure must not stop the stream. */
  #notify(callback: () => void): void {
    try {
      callback();
    } catch (error) {
      this.#report(error, []);
    }
  }

  #report(error: unknown, topics: string[]): void {
    try {
      (this.#options.onError ?? console.error)(error, topics);
    } catch (failure) {
      console.error(failure);
    }
  }
}

function newWanted(): Wanted {
  let settle!: Omit<Wanted, "promise">;
  const promise = new Promise<void>((started, refused) => { settle = { started, refused }; });
  return { promise, ...settle };
}
