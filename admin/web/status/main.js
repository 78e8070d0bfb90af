// The status page. Two loops keep it up to date: one fetches the broker's counters and health, and
// the other the data of the view that the address names. Either of them then redraws the page.

import { BrokerError, load } from "./broker.js";
import { byId, html, update } from "./dom.js";
import { clockTime, duration } from "./format.js";
import { empty } from "./list.js";
import { changed, currentRoute, link } from "./route.js";
import { addSample } from "./samples.js";
import { overviewView } from "./view_overview.js";
import { publishersView } from "./view_publishers.js";
import { refusalsView } from "./view_refusals.js";
import { streamView } from "./view_stream.js";
import { streamsView } from "./view_streams.js";
import { topicsView } from "./view_topics.js";

const POLL_MS = 1000;
// After a slow listing the page waits this many times as long as it took, so that an open page
// takes little of the master's time however many streams there are.
const REST_FACTOR = 10;
const LONGEST_REST_MS = 5000;
const TYPING_PAUSE_MS = 250;

const VIEWS = new Map(Object.entries({
  overview: overviewView, streams: streamsView, stream: streamView, topics: topicsView,
  publishers: publishersView, refusals: refusalsView,
}));
const TABS = ["overview", "streams", "topics", "publishers", "refusals"];

const state = {
  route: currentRoute(),
  /** @type {Summary | undefined} */ summary: undefined,
  /** @type {Draw | undefined} */ drawView: undefined,
  /** @type {number | undefined} */ lastContact: undefined,
  isUnreachable: false,
  isViewLate: false,
  isPaused: false,
  viewLoop: new AbortController(),
  typingTimer: 0,
};

const currentView = () => VIEWS.get(state.route.view) ?? overviewView;
const sleep = (/** @type {number} */ ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** The polls keep to whole seconds, even if a timer fires a little early or late. */
const untilNextPoll = () => 1.5 * POLL_MS - ((performance.now() + POLL_MS / 2) % POLL_MS);

/** @returns {[string, string]} the word for the broker's condition, and its severity */
function condition() {
  if (state.isPaused) return ["Paused", ""];
  if (state.isUnreachable) return ["Unreachable", "bad"];
  if (!state.summary) return ["Connecting", ""];
  return state.summary.health.healthy ? ["Healthy", "good"] : ["Unhealthy", "bad"];
}

/** @returns {[string, string][]} the severity and the text of each notice */
function notices() {
  const { summary, lastContact } = state;
  const time = lastContact && clockTime(lastContact);
  if (state.isPaused) return [["", `Updates are paused${time ? ` since ${time}` : ""}.`]];
  if (state.isUnreachable) {
    const contact = time ? `The last contact was at ${time}, and the figures below are from then. ` : "";
    return [["bad", `The broker does not answer. ${contact}This page keeps trying.`]];
  }
  const { problems = [], warnings = [] } = summary?.health ?? {};
  const late = state.isViewLate ? ["This view is out of date, because its data did not arrive."] : [];
  return [...problems, ...warnings, ...late]
    .map((text, i) => [i < problems.length ? "bad" : "warn", text]);
}

function draw() {
  const { route, summary, drawView } = state;
  const view = currentView();
  const [word, severity] = condition();
  document.title = `${word} · ${view.title} · sse-broker`;
  byId("health").className = `badge ${severity}`;
  update(byId("health"), word);
  update(byId("about"), location.host,
    summary && ` · version ${summary.stats.version} · up ${duration(summary.stats.uptime_ms)}`);
  update(byId("pause"), state.isPaused ? "Resume" : "Pause");
  update(byId("tabs"), ...TABS.map((name) => html("a", {
    href: link(name),
    "aria-current": VIEWS.get(name) === (view === streamView ? streamsView : view) && "page",
  }, VIEWS.get(name)?.title)));
  update(byId("notices"), ...notices().map(([kind, text]) => html("p", { class: `notice ${kind}` }, text)));

  byId("main").className = view === overviewView ? "overview" : "card";
  byId("main").classList.toggle("stale", state.isUnreachable || state.isViewLate);
  update(byId("main"), ...view.controls?.(route, summary) ?? [],
    ...(summary && drawView ? drawView(summary) : [empty(state.isUnreachable ? "No data." : "Loading…")]));
}

async function loadSummary() {
  const previous = state.summary;
  const [stats, health, glossary] =
    await Promise.all([load("stats"), load("health"), previous?.glossary ?? load("glossary")]);
  if (state.isPaused && previous) return;
  // A restarted broker's counters start from zero, so the earlier samples are discarded.
  const continues =
    previous?.stats.master.pid === stats.master.pid && previous.stats.uptime_ms < stats.uptime_ms;
  state.summary = { stats, health, glossary, samples: addSample(continues ? previous.samples : [], stats) };
  state.lastContact = Date.now();
}

async function followSummary() {
  // Polls that drifted against a steady publisher would make its rate waver.
  for (;; await sleep(untilNextPoll())) {
    if (state.isPaused) continue;
    state.isUnreachable = await loadSummary().then(() => false, () => true);
    draw();
  }
}

/** @param {BrokerError} error @returns {Draw} */
const drawFailure = (error) => () => [
  empty(`The broker cannot show this: ${error.message}. `,
    html("a", { href: link(state.route.view) }, "Start again")),
];

/** Loads the current view at once, and then again and again until the route changes. */
async function followView() {
  state.viewLoop.abort();
  const { signal } = (state.viewLoop = new AbortController());
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    const start = performance.now();
    if (isFirst || !(state.isPaused || document.hidden)) {
      const drawView = await currentView().load(state.route, signal)
        .catch((error) => (error instanceof BrokerError ? drawFailure(error) : undefined));
      if (signal.aborted) return;
      state.isViewLate = !drawView;
      // Without an answer the last data stays, unless it belongs to another route.
      if (isFirst || (drawView && !state.isPaused)) state.drawView = drawView;
      draw();
    }
    await sleep(Math.min(POLL_MS + REST_FACTOR * (performance.now() - start), LONGEST_REST_MS));
  }
}

function onRouteChange() {
  const previous = state.route;
  state.route = currentRoute();
  clearTimeout(state.typingTimer);
  const isNewView = previous.view !== state.route.view;
  if (isNewView) state.drawView = undefined;
  draw();
  if (isNewView || ["after", "page"].some((name) => previous.query[name] !== state.route.query[name])) {
    scrollTo(0, 0);
  }
  // The link that was followed may be gone, and with it the keyboard's place in the page.
  if (isNewView && document.activeElement === document.body) byId("main").focus({ preventScroll: true });

  const box = document.querySelector("input");
  const search = state.route.query.search ?? "";
  if (box && (isNewView || box.value.trim() !== search)) box.value = search;
  followView();
}

/** One search makes one entry in the browser's history, however it is typed. @param {string} text */
function search(text) {
  const address = changed(state.route, { search: text.trim() });
  if (state.route.query.search) history.replaceState(null, "", address);
  else if (text.trim()) history.pushState(null, "", address);
  onRouteChange();
}

addEventListener("hashchange", onRouteChange);
addEventListener("input", ({ target }) => {
  clearTimeout(state.typingTimer);
  if (target instanceof HTMLInputElement) state.typingTimer = setTimeout(search, TYPING_PAUSE_MS, target.value);
});
addEventListener("keydown", (event) => {
  const box = document.querySelector("input");
  if (event.key !== "/" || !box || event.target === box) return;
  event.preventDefault();
  box.focus();
});
byId("pause").addEventListener("click", () => {
  state.isPaused = !state.isPaused;
  draw();
});

onRouteChange();
followSummary();
