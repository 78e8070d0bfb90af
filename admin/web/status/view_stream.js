// Everything about one stream, while it is open and after it has ended.

import { load } from "./broker.js";
import { html } from "./dom.js";
import { bytes, counted, duration, exact, fullTime } from "./format.js";
import { empty, quiet, toolbar, topicChip } from "./list.js";
import { link } from "./route.js";
import { advice, badge, closeCommand, protocolOf } from "./stream_table.js";

/** Leaves out the facts without a value. @param {string} title @param {[string, Child][]} facts */
const section = (title, facts) => html("section", {},
  html("h3", {}, title),
  html("dl", {}, ...facts.filter(([, value]) => value)
    .flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])));

/** @param {string | null} id @param {string} otherwise */
const eventId = (id, otherwise) =>
  id === null ? quiet(otherwise) : html("code", {}, html("bdi", {}, id));

/** @param {Stream} stream @param {Glossary} glossary */
function details(stream, glossary) {
  const { subject, reason, ended_ago_ms: endedAgo } = stream;
  const show = endedAgo !== undefined && "ended";
  const command = !show && closeCommand(stream, glossary);
  return [
    html("h2", { class: "stream-title" }, "Stream", html("code", {}, stream.id), badge(stream)),
    stream.cause && advice(stream.cause, glossary, command && html("p", {}, command)),
    html("div", { class: "facts" },
      section("Client", [
        ["Subject", subject === null ? quiet("anonymous")
          : html("a", { href: link("streams", { show, subject }) }, html("bdi", {}, subject))],
        ["Address", stream.peer],
        ["Protocol", protocolOf(stream)],
        ["Topics", html("div", {}, ...stream.topics.map((topic) =>
          html("a", { href: link("streams", { show, topic }) }, topicChip(topic))))],
      ]),
      section("Delivery", [
        ["Sent", `${counted(stream.events, "event")}, ${bytes(stream.bytes)}`],
        ["Behind", counted(stream.behind, "event")],
        ["Gaps", exact(stream.gaps)],
        ["Resumed from", eventId(stream.resumed_from, "no cursor")],
        ["Last id", eventId(stream.last_id, "none")],
      ]),
      section("Life", [
        ["Opened", fullTime(stream.opened_ms)],
        [show ? "Lasted" : "Age", duration(stream.age_ms)],
        ["Stuck for", stream.stuck_ms !== undefined && duration(stream.stuck_ms)],
        ["Ended", endedAgo !== undefined && `${duration(endedAgo)} ago`],
        ["Reason", reason && `${reason}: ${glossary.reasons[reason]}`],
        ["Worker", stream.worker],
      ]),
      section("Changes of state",
        stream.trail.map(({ state, ago_ms }) => [state, `${duration(ago_ms)} ago`]))),
  ];
}

/** @type {View} */
export const streamView = {
  title: "Stream",
  controls: () => [toolbar(html("a", { href: link("streams") }, "← All streams"))],
  async load({ query: { id = "" } }, signal) {
    const stream = (await load("streams", { id }, signal)).streams.at(0) ??
      (await load("ended", { id }, signal)).streams.at(0);
    return ({ glossary }) => (stream ? details(stream, glossary) : [
      empty("This node has no record of stream ", html("code", {}, html("bdi", {}, id)),
        ". It ended too long ago, or it belongs to another node."),
    ]);
  },
};
