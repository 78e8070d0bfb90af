// Keeps the last five minutes of the broker's counters, and works out rates from them.

const KEPT_MS = 300_000;
const RATE_WINDOW_MS = 20_000;
const SHORTEST_RATE_WINDOW_MS = 4000;

/**
 * The counter's growth a second, as a weighted mean that fades out towards both ends of the window
 * (a Hann window). With equal weights, a slow and steady rate would jump whenever one event entered
 * or left the window.
 * @param {Sample[]} window @param {string} name
 */
function rateOver(window, name) {
  const start = window[0].time;
  const span = window[window.length - 1].time - start;
  let growth = 0;
  let ms = 0;
  for (let i = 1; i < window.length; i++) {
    const [before, after] = [window[i - 1], window[i]];
    const weight = Math.sin((Math.PI * ((before.time + after.time) / 2 - start)) / span) ** 2;
    growth += weight * Math.max(after.totals[name] - before.totals[name], 0);
    ms += weight * (after.time - before.time);
  }
  return (growth * 1000) / ms;
}

/** Returns the samples with one more at the end. @param {Sample[]} earlier @param {Stats} stats */
export function addSample(earlier, { streams, events, uptime_ms: time }) {
  /** @type {Sample} */
  const sample = {
    time,
    totals: {
      published: events.published, delivered: events.delivered,
      opened: streams.opened, ended: streams.completed,
    },
    values: { live: streams.live, stuck: streams.stuck },
  };
  const samples = [...earlier.filter((old) => time - old.time <= KEPT_MS), sample];
  const start = samples.findLastIndex((old) => time - old.time >= RATE_WINDOW_MS);
  const window = samples.slice(Math.max(start, 0));
  if (time - window[0].time >= SHORTEST_RATE_WINDOW_MS) {
    for (const name of Object.keys(sample.totals)) sample.values[name] = rateOver(window, name);
  }
  return samples;
}
