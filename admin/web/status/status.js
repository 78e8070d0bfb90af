// The status page: fetches the broker's JSON resources once a second and redraws the page from
// them. Topics and subjects come from users, so all text is inserted as text nodes and never
// parsed as markup.

const POLL_MS = 1000;
const REPAIRED_POLL_MS = 15_000;
const TIMEOUT_MS = 5000;
const SHORTEST_WINDOW_MS = 30_000;
const LONGEST_WINDOW_MS = 300_000;
const SHOWN_TOPICS = 4;

// The series of each chart: a property of the samples (see takeSample), and the colour of its line.
const CHARTS = {
  "#streams-chart": { live: "blue", stuck: "amber" },
  "#events-chart": { delivered: "blue", published: "teal" },
  "#churn-chart": { opened: "blue", ended: "teal" },
};

// The end reasons that indicate a problem in a client, the network or the broker.
const PROBLEM_REASONS = new Set([
  "peer_timeout", "stalled", "io_error", "protocol_error", "overloaded", "worker_died", "leaked",
]);

const find = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Formatting numbers

const exact = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const rounded = (value) =>
  value >= 10_000 ? short(value) : exact(Number(value.toFixed(value < 10 ? 1 : 0)));
const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

function duration(ms) {
  const [size, unit] = [[172_800_000, "d"], [7_200_000, "h"], [120_000, "min"], [2000, "s"]]
    .find(([least]) => ms >= least) ?? [2, "ms"];
  return `${Math.floor(ms / (size / 2))} ${unit}`;
}

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${rounded(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Health and summary tiles

function showHealth(word, problems) {
  find("#health").textContent = word;
  find("#health").className = `pill ${problems.length ? "bad" : "good"}`;
  find("#problems").replaceChildren(...problems.map((problem) => html("li", {}, problem)));
  find("#problems").hidden = problems.length === 0;
  document.title = `${word} · sse-broker`;
}

function showTile(id, figure, note, severity = "") {
  find(id).className = `card ${severity}`;
  find(`${id} b`).textContent = figure;
  find(`${id} small`).textContent = note;
}

function showSummary({ streams, events, history, connections, version, uptime_ms }, sample) {
  const rate = (name) => (name in sample ? rounded(sample[name]) : "–");
  find("#about").textContent = `${location.host} · version ${version} · up ${duration(uptime_ms)}`;
  showTile("#live", exact(streams.live), `on ${counted(connections, "connection")}`);
  showTile("#stuck", exact(streams.stuck),
    Object.keys(streams.stuck_by_cause).join(", ") || "all are moving", streams.stuck && "warn");
  showTile("#leaked", exact(streams.leaked), `${exact(streams.leaked_total)} since the start`,
    streams.leaked && "bad");
  showTile("#published", rate("published"), `${rounded(events.published)} in all`);
  showTile("#delivered", rate("delivered"),
    `${rounded(events.delivered)} in all, ${counted(events.gaps, "gap")}`);
  showTile("#history", bytes(history.bytes), history.events
    ? `${rounded(history.events)} events over ${duration(history.oldest_age_ms)}` : "no events");
}

// Charts

// One point of the charts. Rates need a previous sample, so the first sample has none.
function takeSample({ streams, events, uptime_ms }, previous) {
  const totals = {
    published: events.published, delivered: events.delivered,
    opened: streams.opened, ended: streams.completed,
  };
  const sample = { time: uptime_ms, live: streams.live, stuck: streams.stuck, totals };
  for (const name of previous ? Object.keys(totals) : []) {
    const growth = Math.max(totals[name] - previous.totals[name], 0);
    sample[name] = (growth * 1000) / (sample.time - previous.time);
  }
  return sample;
}

// The top of the y axis: a round number that is at least `most`. It is even, so that the middle
// grid line has a whole number too.
function axisTop(most) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return magnitude * [2, 4, 6, 8, 10].find((step) => step * magnitude >= most);
}

function drawChart(id, series, samples) {
  const picture = find(`${id} svg`);
  const names = Object.keys(series);
  const known = samples.filter((sample) => names[0] in sample);
  const now = samples.at(-1).time;
  const span = Math.max(now - (known[0]?.time ?? now), SHORTEST_WINDOW_MS);
  const top = axisTop(Math.max(0, ...known.flatMap((sample) => names.map((name) => sample[name]))));
  const [left, right, bottom] = [36, picture.clientWidth - 1, picture.clientHeight - 18];
  const x = (time) => right - ((now - time) / span) * (right - left);
  const y = (value) => bottom - (value / top) * (bottom - 8);
  const label = (text, atX, atY, anchor) =>
    svg("text", { x: atX, y: atY, "text-anchor": anchor }, text);

  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    label(short(value), left - 6, y(value) + 4, "end"),
  ]);
  const lines = (known.length ? names : []).map((name) => {
    const points = known.map((sample) => `${x(sample.time)},${y(sample[name])}`).join(" ");
    return svg("g", { class: series[name] },
      svg("polygon", { points: `${x(known[0].time)},${bottom} ${points} ${right},${bottom}` }),
      svg("polyline", { points }));
  });
  picture.replaceChildren(...grid, ...lines,
    label(`${duration(span)} ago`, left, bottom + 15, "start"),
    label("now", right, bottom + 15, "end"));
}

function addLegend(id, series) {
  const heading = find(`${id} h2`);
  find(`${id} svg`).setAttribute("aria-label", heading.textContent);
  heading.append(
    ...Object.entries(series).map(([name, colour]) => html("span", { class: colour }, name)));
}

// Tables

const cell = (...children) => html("td", {}, ...children);
const numberCell = (...children) => html("td", { class: "number" }, ...children);
const note = (text) => html("small", {}, text);

// Replaces a table's rows, unless some of their text is selected: the user may be copying it.
function showRows(id, rows, caption) {
  const body = find(`${id} tbody`);
  const selection = getSelection();
  if (!selection.isCollapsed && body.contains(selection.anchorNode)) return;
  body.replaceChildren(...rows.map((cells) => html("tr", {}, ...cells)));
  find(`${id} table`).hidden = rows.length === 0;
  if (caption !== undefined) find(`${id} h2 small`).textContent = caption;
}

function streamCells(stream, glossary) {
  const severity = stream.verdict === "leaked" ? "bad" : "warn";
  const moreTopics = stream.topics.length - SHOWN_TOPICS;
  return [
    cell(html("b", { class: severity }, stream.cause ?? "unknown"), note(glossary[stream.cause] ?? "")),
    cell(html("bdi", {}, stream.subject ?? "no subject"),
      html("small", { class: "unbroken" }, stream.peer),
      note(`${stream.protocol}${stream.tls ? " over TLS" : ""}`)),
    html("td", { class: "topics" },
      ...stream.topics.slice(0, SHOWN_TOPICS).map((name) => html("bdi", { class: "topic" }, name)),
      moreTopics > 0 ? note(`and ${moreTopics} more`) : ""),
  ];
}

const trailCell = ({ trail }) => html("td", { class: "trail" }, ...trail.map(({ state, ago_ms }) =>
  html("span", { class: "step" }, state, note(`${duration(ago_ms)} ago`))));

function showStuck({ streams, next }, total, glossary) {
  const rows = streams.map((stream) => [
    ...streamCells(stream, glossary),
    numberCell(duration(stream.stuck_ms)),
    numberCell(counted(stream.behind, "event")),
    trailCell(stream),
    cell(html("code", { class: "command" }, `ssectl close ${stream.id}`)),
  ]);
  const caption = next ? `${rows.length} of ${exact(total)}; ssectl stuck lists all` : "";
  showRows("#stuck-streams", rows, rows.length ? caption : "none");
}

function showLeaked({ streams, next }, repaired, glossary) {
  const rows = [...streams, ...repaired.streams].map((stream) => [
    ...streamCells(stream, glossary),
    trailCell(stream),
    cell("ended_ago_ms" in stream
      ? `done ${duration(stream.ended_ago_ms)} ago` : `waits for worker ${stream.worker}`),
    cell(html("code", {}, stream.id)),
  ]);
  const caption = next ? `the first ${streams.length}; ssectl leaked lists all` : "";
  showRows("#leaked-streams", rows, rows.length ? caption : "none");
}

function showReasons({ by_reason, completed }, glossary) {
  const reasons = Object.entries(by_reason).sort((a, b) => b[1] - a[1]);
  const rows = reasons.map(([reason, count]) => {
    const bar = html("div", { class: `bar ${PROBLEM_REASONS.has(reason) ? "amber" : "blue"}` });
    bar.style.width = `${(100 * count) / reasons[0][1]}%`;
    return [html("td", { title: glossary[reason] }, reason), cell(bar), numberCell(exact(count))];
  });
  showRows("#reasons", rows, completed ? `${exact(completed)} since the start` : "none has yet");
}

function showStates(counts) {
  for (const box of document.querySelectorAll("[data-state]")) {
    const { state } = box.dataset;
    box.classList.toggle("occupied", counts[state] > 0);
    box.replaceChildren(svg("rect", { width: 90, height: 48, rx: 8 }),
      svg("text", { x: 45, y: 18 }, state),
      svg("text", { x: 45, y: 38, class: "count" }, exact(counts[state])));
  }
}

function showProcesses({ workers, audit, redis }) {
  showRows("#workers", workers.map((worker) => [
    cell(worker.pid),
    numberCell(exact(worker.streams)),
    numberCell(worker.stalled
      ? html("b", { class: "bad" }, `stalled ${duration(worker.loop_age_ms)}`)
      : `${rounded(worker.loop_lag_us / 1000)} ms`),
    numberCell(exact(worker.restarts)),
  ]));
  find("#audit").textContent = `Audited ${duration(audit.age_ms)} ago, ` + (audit.kernel === "ok"
    ? "checking each socket with the kernel." : "without the kernel: closed sockets go unseen.");
  find("#redis").hidden = !redis;
  if (redis) {
    find("#redis").textContent = redis.connected
      ? `Redis is connected; this node is ${counted(redis.lag_events, "event")} behind.`
      : `Redis is away; this node was last up to date ${duration(redis.lag_ms)} ago.`;
  }
}

// Polling

async function load(name) {
  const response = await fetch(`${name}.json`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

// Finding the repaired streams makes the broker search all ended streams. So the result is cached,
// and fetched again only when their number changes or after REPAIRED_POLL_MS.
async function loadRepaired(cache, count) {
  if (!count) return { streams: [] };
  if (cache.repaired?.count !== count || Date.now() - cache.repaired.time > REPAIRED_POLL_MS) {
    cache.repaired = { ...(await load("repaired")), count, time: Date.now() };
  }
  return cache.repaired;
}

async function refresh(cache) {
  const [stats, health, stuck, leaked] =
    await Promise.all(["stats", "health", "stuck", "leaked"].map(load));
  const repaired = await loadRepaired(cache, stats.streams.by_reason.leaked);
  cache.glossary ??= await load("glossary");

  // A restarted broker's counters start from zero, so the earlier samples are discarded.
  const hasRestarted = cache.pid !== stats.master.pid || stats.uptime_ms <= cache.uptime;
  const samples = (hasRestarted ? [] : cache.samples)
    .filter((sample) => stats.uptime_ms - sample.time <= LONGEST_WINDOW_MS);
  samples.push(takeSample(stats, samples.at(-1)));
  Object.assign(cache, { samples, pid: stats.master.pid, uptime: stats.uptime_ms });

  showHealth(health.healthy ? "Healthy" : "Unhealthy", health.problems);
  showSummary(stats, samples.at(-1));
  for (const [id, series] of Object.entries(CHARTS)) drawChart(id, series, samples);
  showStuck(stuck, stats.streams.stuck, cache.glossary);
  showLeaked(leaked, repaired, cache.glossary);
  showStates(stats.streams.by_state);
  showReasons(stats.streams, cache.glossary);
  showProcesses(stats);
}

async function poll(cache) {
  try {
    await refresh(cache);
    find("main").classList.remove("stale");
  } catch (error) {
    showHealth("Unreachable",
      [`The broker does not answer (${error.message}). What follows is from before that.`]);
    find("main").classList.add("stale");
  }
  setTimeout(poll, POLL_MS, cache);
}

for (const [id, series] of Object.entries(CHARTS)) addLegend(id, series);
poll({});
