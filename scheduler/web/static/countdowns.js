// The Countdowns view: the pods that taints will evict, on a time line, with what holds them, and the brake.

import { capital, capped, copyable, counted, duration, empty, few, fill, h, named, patch } from "./dom.js";
import { api, asker, cluster, route } from "./state.js";

const SPANS = [30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 86400];

export function countdownsView(panel, redraw) {
  let marks = null;
  const refresh = asker(() => api("evictions"), (answer, search) => {
    const found = answer.evictions?.filter((it) => `${it.namespace}/${it.name} ${it.workload} ${it.node} ${it.taint}`.toLowerCase().includes(search));
    marks = found?.length ? overlay(found) : null;
    patch(panel, answer.error ? empty("No answer", answer.error)
      : [h("h2", "Countdowns"), !cluster.live && h("p.muted", "As of when the files were read."), brake(answer), timeline(found, search)]);
    redraw();
  });
  fill(panel, h("p.muted.loading", "Reading the clocks…"));
  return {
    get overlay() { return marks && ((node) => marks.get(node.name)); },
    selected: () => [],
    onChoose: ([name]) => route.set({ view: "map", node: name }),
    searchesItself: () => true,
    refresh: () => refresh(route.get("q").toLowerCase()),
  };
}

function overlay(evictions) {
  return new Map([...Map.groupBy(evictions, (item) => item.node)].map(([name, items]) =>
    [name, { tone: "leave", mark: `−${items.length}`, text: `${counted(items.length, "pod")} to be evicted` }]));
}

function brake({ holds, leases, doubt, resumeCommands, warnings }) {
  const free = doubt && cluster.live ? `Whether evictions are held is not known: ${doubt}.`
    : leases.length ? "Evictions are not paused, and the brake is off." : "No Lease of podberth's is in sight, so no pause or brake is known.";
  return h("div", { id: "brake" }, holds.map((hold) => h("p.verdict.warn", `${capital(hold.summary)} (${hold.lease})`)),
    !holds.length && h("p.verdict.plain", free),
    resumeCommands.length > 0 && [h("p.muted", "To let them go on:"), resumeCommands.map(copyable)],
    warnings.map((text) => h("p.warn", `${capital(text)}.`)));
}

function timeline(evictions, search) {
  if (!evictions.length && search) return empty("No countdown matches", "Search looks at the pods, their nodes and the taints. Esc clears it.");
  if (!evictions.length) {
    return empty("No pod is to be evicted", "Pods appear here once their node has a NoExecute taint that they do not tolerate for good. ",
      h("a", { href: route.link({ view: "what-if" }), "data-key": "try" }, "Try a taint"), " to see who would leave.");
  }
  const latest = evictions.reduce((most, item) => Math.max(most, item.secondsLeft), 0);
  const span = SPANS.find((seconds) => seconds >= latest) ?? latest;
  const key = (item) => JSON.stringify([item.namespace, item.workload, item.taint, item.state, item.heldBy]);
  return h("div.timeline",
    h("div.axis", h("span", "now"), h("span", duration(span / 2)), h("span", duration(span))),
    capped([...Map.groupBy(evictions, key)], ([name, group]) => lane(name, group, span)));
}

/** The time left, or the time since it was due; from the soonest to the latest, if they differ. */
function when(first, last = first) {
  const range = (...times) => [...new Set(times.map(duration))].join(" to ");
  if (first.secondsLeft > 0) return `in ${range(first.secondsLeft, last.secondsLeft)}`;
  const isLate = first.secondsLeft <= -1 && first.state !== "terminating";
  return isLate ? `${first.state} for ${range(Math.max(-last.secondsLeft, 0), -first.secondsLeft)}` : first.state;
}

function lane(key, group, span) {
  const [first] = group, last = group.at(-1), share = (item) => Math.max(item.secondsLeft, 0) / span;
  return h(`div.lane.${first.secondsLeft > 0 ? "counting" : "due"}`, { "data-key": key },
    named(group.length > 1 ? `${first.workload} × ${group.length}` : first.name, first.namespace),
    h("b.figure", when(first, last)),
    h("span.track", { "--first": share(first), "--last": share(last) }),
    h("span.why", `${first.taint} on ${first.device ? "a device of " : ""}${few([...new Set(group.map((item) => item.node))], 2)}`),
    first.heldBy && h("span.why.warn", capital(first.heldBy)),
    group.length > 1 && h("details.why", h("summary", "Each pod"),
      capped(group, (item) => h("div.row", h("span", `${item.name} on ${item.node}`), h("span.figure", when(item))), 30)));
}
