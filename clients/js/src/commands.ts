// The fields and replies of the HTTP API's commands. They keep the names that the API uses.

export interface PublishOptions {
  event?: string;
  /** The idempotency key. By default the client makes one, so that it can retry safely. */
  key?: string;
  final?: boolean;
  first?: boolean;
  /** A duration with a unit, such as `"30s"`. */
  finish_after?: string;
  ttl?: string;
}

export interface Reply {
  ok: true;
  warnings?: string[];
  [field: string]: unknown;
}

export interface FailedReply {
  ok: false;
  error: { code: string; message: string };
}

export interface Command {
  cmd: string;
  [field: string]: unknown;
}

export interface PublishReply extends Reply {
  id: string;
}

export interface TopicReply extends Reply {
  state: "open" | "finished" | "abandoned" | "unknown";
  events: number;
  bytes: number;
  last_id: string | null;
  subscribers: number;
}

export interface HistoryOptions {
  after?: string;
  /** RFC 3339, or a Date. */
  since?: string | Date;
  limit?: number;
  reverse?: boolean;
}

export interface HistoryReply extends Reply {
  events: { id: string; topic: string; event: string; time_ms: number; data: string }[];
  /** The `after` of the next page. */
  next: string | null;
  gap: boolean;
}
