// The What if view: a taint, a drain, an outage or a deletion, tried on the selected nodes. Nothing is written to the cluster.

import { capital, capped, copyable, counted, duration, few, fill, h, named, number, patch } from "./dom.js";
import { api, asker, cluster, route } from "./state.js";

const ACTIONS = { taint: "Add this taint, or with - at its end remove it", drain: "Cordon them, and evict their pods", lose: "An outage: they stop answering, and stay in the cluster", delete: "Delete the Node objects" };
const DEFAULT_TAINT = "maintenance=true:NoExecute";
const BUDGET_WORDS = { broken: "is broken", blocks: "blocks the evictions", paces: "holds: they leave in turns", holds: "holds" };
const OUTCOME_WORDS = { pending: "", gated: "Gated: ", unknown: "Cannot be judged: " };

const listed = () => route.get("nodes").split(",").filter(Boolean);
const selection = () => listed().filter((name) => cluster.nodes.has(name));
const select = (names) => route.set({ nodes: names.join(",") }, { remember: false });

export function whatIfView(panel, redraw, matches) {
  const chosen = h("div"), result = h("div", { id: "forecast", "aria-live": "polite" });
  const taint = h("input", { id: "taint", "aria-label": "Taint", spellcheck: "false", autocomplete: "off", oninput: dropAnswer });
  const tryIt = (action) => route.set({ try: action, taint: action === "taint" ? taint.value.trim() : "" });
  const buttons = Object.entries(ACTIONS).map(([action, title]) => h("button", { type: "button", title, "data-action": action, onclick: () => tryIt(action) }, capital(action)));
  const stale = h("p.hint", { hidden: true }, "The cluster has changed since. ", h("button.quiet", { onclick: () => ask(true) }, "Ask again"));
  let marks = null, asked, askedAt, runs = 0;
  const refreshResult = asker((question) => {
    const [request] = JSON.parse(question);
    return request ? api("what-if", {}, request) : Promise.resolve(null);
  }, (answer) => {
    marks = answer?.pods && overlay(answer);
    patch(result, answer && (answer.error ? h("p.verdict.bad", capital(answer.error)) : forecast(answer)));
    redraw();
  });

  /** It was about the taint as that was before. */
  function dropAnswer() {
    if (route.get("try") === "taint") route.set({ try: "", taint: "" }, { remember: false });
  }

  function ask(again = false) {
    const nodes = selection(), action = route.get("try");
    const request = nodes.length && Object.hasOwn(ACTIONS, action) ? { action, nodes, taint: route.get("taint") } : null;
    if (!again && asked === JSON.stringify(request)) return;
    [asked, askedAt, marks] = [JSON.stringify(request), cluster.revision, null];
    if (request?.taint) taint.value = request.taint;
    patch(result, request && h("p.muted.loading", "Playing it through the controllers and the scheduler…"));
    refreshResult(JSON.stringify([request, runs++]));
  }

  taint.value = route.get("taint") || DEFAULT_TAINT;
  fill(panel, h("h2", "What if"), chosen,
    h("form.actions", { onsubmit: (event) => (event.preventDefault(), tryIt("taint")) }, taint, buttons), stale, result);
  return {
    multiple: true,
    get overlay() { return marks && ((node) => marks.get(node.name)); },
    selected: selection,
    onChoose(names) {
      const now = new Set(selection()), add = names.some((name) => !now.has(name));
      for (const name of names) add ? now.add(name) : now.delete(name);
      select([...now]);
    },
    refresh() {
      const names = selection(), found = matches(), gone = listed().filter((name) => !cluster.nodes.has(name));
      const hidden = found ? names.filter((name) => !found.has(name)).length : 0;
      patch(chosen, h("p", { id: "selection" }, h("span", names.length ? `${counted(names.length, "node")}: ${few(names)}. ` : "Select nodes on the map; Shift selects a range. Then try one of these. The page never writes to the cluster. "),
        names.length > 0 && h("button.quiet", { "data-key": "clear", onclick: () => select([]) }, "Clear"),
        found?.size > 0 && h("button.quiet", { "data-key": "found", onclick: () => select([...found]) }, `Select the ${number(found.size)} found`)),
      hidden > 0 && h("p.warn", `The search hides ${number(hidden)} of them.`),
      gone.length > 0 && h("p.muted", `Left out, since there is no such node any more: ${few(gone)}.`));
      for (const button of buttons) {
        button.disabled = !names.length;
        button.ariaPressed = names.length > 0 && button.dataset.action === route.get("try");
      }
      ask();
      stale.hidden = !marks || askedAt === cluster.revision;
    },
  };
}

const leaving = (answer) => answer.pods.filter((pod) => pod.leaves !== "never");

function overlay(answer) {
  const left = Map.groupBy(leaving(answer), (pod) => pod.node), came = Map.groupBy(answer.placements.filter((it) => it.node), (it) => it.node);
  const marks = new Map();
  for (const name of new Set([...answer.nodes, ...left.keys(), ...came.keys()])) {
    const out = left.get(name)?.length ?? 0, into = came.get(name)?.length ?? 0;
    marks.set(name, {
      tone: out ? "leave" : into ? "land" : "other",
      mark: [out && `−${out}`, into && `+${into}`].filter(Boolean).join(" ") || "=",
      text: [out && `${number(out)} would leave`, into && `${number(into)} would land`].filter(Boolean).join(", ") || "no pod would leave",
    });
  }
  return marks;
}

function byWorkload(items, key, describe) {
  const groups = [...Map.groupBy(items, (item) => JSON.stringify([item.namespace, item.workload, key(item)])).values()];
  return capped(groups.sort((a, b) => b.length - a.length), (group) => row(group[0], group.length, describe(group[0], group)), 40);
}

const row = ({ namespace, workload, name }, count, words) => h("div.row.two-lines",
  named(workload ?? name, namespace), h("span.muted", count > 0 && counted(count, "pod")), h("span.why", words));

const part = (title, count, rows) => count > 0 && h("section", { "data-key": title }, h("h3", `${title} (${number(count)})`), rows);

function forecast(answer) {
  const gone = leaving(answer), staying = answer.pods.filter((pod) => pod.leaves === "never");
  const landed = answer.placements.filter((it) => it.outcome === "lands");
  const stuck = answer.placements.filter((it) => it.outcome !== "lands" && it.origin !== "waiting");
  const tone = Object.keys(answer.harms).length ? "bad" : answer.unchecked.length ? "warn" : "good";
  const where = (_, group) => `→ ${few([...Map.groupBy(group, (it) => it.node)].map(([node, all]) => (all.length > 1 ? `${node} (${all.length})` : node)), 4)}`;
  return [
    h(`p.verdict.${tone}`, answer.verdict),
    h("div.totals", [[gone, "leave"], [landed, "land"], [stuck, "stay Pending"]].map(([items, words]) => h("div", h("b", number(items.length)), words))),
    answer.command && [h("h3", "To do it"), copyable(answer.command)],
    answer.commandNotes.map((note) => h(answer.command ? "p.warn" : "p.muted", note)),
    part("Stay Pending", stuck.length, byWorkload(stuck, (it) => it.outcome, (it) => OUTCOME_WORDS[it.outcome] + it.message)),
    part("Lost for good", answer.lost.length, capped(answer.lost, (pod) => row(pod, 0, "No controller makes it again."), 40)),
    part("Cannot be evicted", answer.blocked.length, capped(answer.blocked, (pod) => row(pod, 0, pod.why), 40)),
    part("Findings", answer.findings.length, capped(answer.findings, (it) => row(it, 0, `${it.harm ? "Harm" : "Note"}: ${it.message}`), 40)),
    part("Budgets", answer.budgets.length, capped(answer.budgets, (it) => row(it, 0, `It ${BUDGET_WORDS[it.verdict]}: allows ${it.allowed}, and ${it.leaving} would leave.`), 40)),
    part("Not checked", answer.unchecked.length, answer.unchecked.map((it) => h("p", capital(it.message)))),
    part("Leave", gone.length, byWorkload(gone, (pod) => [pod.leaves, pod.why], (pod) => `${pod.seconds ? `In ${duration(pod.seconds)}` : "At once"}: ${pod.why}`)),
    part("Land", landed.length, byWorkload(landed, (it) => it.evictedAfter, (it, group) => where(it, group) + (it.evictedAfter === null ? "" : `; evicted again after ${duration(it.evictedAfter)}`))),
    part("Stay", staying.length, byWorkload(staying, (pod) => pod.why, (pod) => capital(pod.why))),
    answer.chance.map((it) => h("p.hint", capital(it.message))),
  ];
}
