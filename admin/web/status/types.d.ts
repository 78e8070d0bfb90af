// The types that tsc checks the status page against. The replies are those of the admin commands;
// only the members that the page reads are listed.

type Counts = Record<string, number>;

interface Stats {
  streams: {
    live: number; opened: number; completed: number; stuck: number; leaked: number;
    by_state: Counts; by_reason: Counts; stuck_by_cause: Counts; leaked_by_cause: Counts;
  };
  events: { published: number; delivered: number; gaps: number };
  history: { events: number; bytes: number; oldest_age_ms: number };
  workers: WorkerRow[];
  master: { pid: number };
  audit: { kernel: string; age_ms: number };
  redis?: { connected: boolean; lag_events: number; lag_ms: number };
  connections: number; version: string; uptime_ms: number;
}

interface WorkerRow {
  pid: number; streams: number; restarts: number; loop_age_ms: number; loop_lag_us: number;
  stalled: boolean; retiring: boolean;
}

interface Health { healthy: boolean; problems: string[]; warnings: string[] }

interface Stream {
  id: string; worker: number; state: string; protocol: string; tls: boolean; peer: string;
  subject: string | null; topics: string[];
  age_ms: number; opened_ms: number; events: number; bytes: number; behind: number; gaps: number;
  resumed_from: string | null; last_id: string | null;
  verdict: string; cause: string | null; stuck_ms?: number; reason?: string; ended_ago_ms?: number;
  trail: { state: string; ago_ms: number }[];
}

interface StreamPage { streams: Stream[]; next: string | null; total?: number }

interface Topic {
  topic: string; subscribers: number; events: number; bytes: number; rate: number;
  finished: boolean;
}

interface Prefix { prefix: string; rate: number; bytes_rate: number }

interface Publisher { subject: string | null; peer: string; rate: number; bytes_rate: number }

interface Refusal {
  time_ms: number; status: number; code: string; message: string; peer: string;
  method: string | null; path: string | null; topics: string[];
  subject: string | null; claimed_subject: string | null;
}

interface Glossary {
  causes: Record<string, {
    description: string; advice: string; leak: boolean; closing_helps: boolean;
  }>;
  reasons: Record<string, string>;
}

/** The reply of each resource NAME.json. */
interface Replies {
  stats: Stats; health: Health; glossary: Glossary;
  streams: StreamPage; stuck: StreamPage; leaked: StreamPage; ended: StreamPage;
  topics: { topics: Topic[]; prefixes: Prefix[]; next: string | null };
  publishers: { publishers: Publisher[] };
  refused: { requests: Refusal[]; next: string | null };
}

type Child = Node | string | number | false | null | undefined;
type Attributes = Record<string, string | number | boolean | null | undefined>;

/** The fragment of the page's address, such as #streams?search=ada. */
interface Route { view: string; query: Record<string, string | undefined> }

/** One reading of `stats`. The rates are absent until there are enough readings. */
interface Sample { time: number; totals: Counts; values: Record<string, number | undefined> }

/** What every view can draw from. It is renewed each second. */
interface Summary { stats: Stats; health: Health; glossary: Glossary; samples: Sample[] }

type Draw = (summary: Summary) => Child[];

interface View {
  title: string;
  /** Draws what stands above the data, and stays while that loads or fails. */
  controls?: (route: Route, summary: Summary | undefined) => Child[];
  /** Fetches the view's data, and returns the function that draws it. */
  load: (route: Route, signal: AbortSignal) => Promise<Draw>;
}

interface Column<Row> {
  title: string;
  /** The CSS classes of its cells, which set the width and the alignment. */
  style?: string;
  /** The value of `sort` in the route, if the list can be sorted by this column. */
  sort?: string;
  /** True if the first click sorts upwards, as for names. Numbers start with the largest. */
  ascends?: boolean;
  /** For a list that the browser sorts, the value to compare. */
  value?: (row: Row) => string | number;
  cell: (row: Row) => Child | Child[];
}
