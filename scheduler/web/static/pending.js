// The Pending view: waiting workloads by cause. The chosen one marks each node with what blocks it there.

import { capital, capped, copyable, counted, empty, few, fill, h, named, patch } from "./dom.js";
import { reveal } from "./map.js";
import { api, asker, cluster, route } from "./state.js";

const TONES = 6;
const RULE_WORDS = {
  NodeAffinity: "not selected", TaintToleration: "taint", TaintEviction: "taint", NodeUnschedulable: "cordon", NodeResourcesFit: "no room",
  NodePorts: "port", InterPodAffinity: "affinity", PodTopologySpread: "spread", VolumeBinding: "volume", VolumeZone: "volume",
  VolumeRestrictions: "volume", NodeVolumeLimits: "volume", DynamicResources: "device", Reservations: "held",
};
const OUTCOMES = { fits: "Fits now, and waits for its scheduler", preempts: "Would preempt", unknown: "Cannot be judged", notRunning: "Has a node, and does not run" };

export function pendingView(panel, redraw) {
  const list = h("div", h("p.muted.loading", "Judging the waiting pods…")), detail = h("div");
  let marks = null, chosen, askedAt;
  const refreshList = asker((q) => api("pending", { q }), (answer, q) => patch(list, causes(answer, q)));
  const refreshDetail = asker((question) => {
    const [id] = JSON.parse(question);
    return id ? api("explain", { id }) : Promise.resolve({});
  }, (answer, question) => {
    const blockers = answer.nodes && rank(answer.nodes);
    const isNew = !marks;
    marks = blockers && overlay(answer, blockers);
    patch(detail, answer.error ? [back(), empty("No answer", answer.error)] : answer.placedOn ? settled(answer) : blockers && explanation(answer, blockers, JSON.parse(question)[1]));
    redraw();
    if (isNew) reveal(answer.nearestNode);
  });
  fill(panel, list, detail);
  return {
    get overlay() { return marks && ((node) => marks.get(node.name)); },
    selected: () => [route.get("node")],
    searchesItself: () => !route.get("pod"),
    onChoose: ([name]) => route.set(route.get("pod") ? { node: name === route.get("node") ? "" : name } : { view: "map", node: name }),
    refresh() {
      const id = route.get("pod");
      list.hidden = Boolean(id);
      const wanted = JSON.stringify([id, route.get(id ? "node" : "q")]);
      // An answer for thousands of nodes takes a megabyte, so it is renewed less often.
      if (wanted === chosen && performance.now() - askedAt < cluster.nodes.size / 2) return;
      if (id && !detail.hasChildNodes()) fill(detail, back(), h("p.muted.loading", "Putting it to every node…"));
      [chosen, askedAt] = [wanted, performance.now()];
      if (!id) refreshList(route.get("q"));
      refreshDetail(wanted);
    },
  };
}

const back = () => h("button.quiet.back", { "data-key": "back", onclick: () => route.set({ pod: "", node: "" }) }, "← All that wait");

const settled = ({ title, placedOn }) => [back(), h("h2", title), placedOn.length
  ? h("p.verdict.good", `It no longer waits. It is on ${few(placedOn)}.`) : h("p.verdict.plain", "It no longer waits, and has no pod on a node.")];

function causes({ error, causes, neverCreated, stuck, waitingForNodes }, search) {
  if (error) return empty("No answer", error);
  if (!causes.length && !neverCreated.length && !stuck.length) {
    if (search) return empty("No waiting pod matches", "Search looks at their names, namespaces, workloads and reasons. Esc clears it.");
    return empty("No pod is waiting", "To try a manifest before you apply it, run ", h("code", "podberth ui -f app.yaml --live"), ".");
  }
  const row = (item) => h("button.row.two-lines", { "data-key": item.id, onclick: () => route.set({ pod: item.id, node: "", q: "" }) },
    named(item.workload, item.namespace), h("span.muted", counted(item.pods, "pod")), h("span.why", item.why), item.standing && h("span.why.warn", item.standing));
  const [existing, planned] = [false, true].map((fromFiles) => causes.reduce((sum, cause) => sum + (cause.fromFiles === fromFiles) * cause.pods, 0));
  return [
    h("h2", [existing && `${counted(existing, "pod")} waiting`, planned && `${counted(planned, "pod")} in the files`].filter(Boolean).join(", ") || "No pod waits for a node"),
    waitingForNodes.length > 0 && h("p.verdict.bad", `Because nodes are down, ${counted(total(waitingForNodes), "pod")} cannot be placed: `,
      `${few(waitingForNodes.map((it) => `${it.workload} in ${it.namespace} (${it.count})`))}.`),
    stuck.length > 0 && h("section.cause", { "data-key": "stuck" }, h("h3", "Stuck"), capped(stuck, stuckRow, 50)),
    causes.map((cause) => h("section.cause", { "data-key": heading(cause) }, h("h3", heading(cause)), capped(cause.workloads, row, 50))),
    neverCreated.length > 0 && h("section.cause", h("h3", "Never created"), capped(neverCreated, (item) => h("div.row.two-lines",
      named(item.workload, item.namespace), h("span.muted", counted(item.count, "pod")), h("span.why", item.message)))),
  ];
}

const total = (items) => items.reduce((sum, item) => sum + item.count, 0);

const stuckRow = ({ namespace, workload, message, cures }) => h("div.row", { "data-key": `${namespace}/${workload}` },
  named(workload, namespace), h("span.why", message),
  cures.map(({ says, risk, commands }, place) => h("details.cure", { "data-key": says },
    h("summary", `${place ? "Or" : "Cure"}: ${says}`), risk && h("p.warn", risk), commands.map(copyable),
    !commands.length && h("p.muted", "No command is offered for files."))));

function heading({ outcome, reasons, fromFiles }) {
  const start = !fromFiles ? OUTCOMES[outcome] : outcome === "fits" ? "Would fit" : (OUTCOMES[outcome] ?? "Would wait");
  return [start, reasons.map(plain).join("; ")].filter(Boolean).join(": ");
}

/** kube-scheduler's phrases are made to follow a number. */
const plain = (reason) => capital(reason.replace(/^node\(s\) /, "nodes "));

/** A node that the pod does not select is out of the question, whatever else is true of it. Else the first rule counts. */
function deciding({ reasons }) {
  const { rule } = reasons.find((reason) => reason.rule === "NodeAffinity") ?? reasons[0];
  return reasons.filter((reason) => reason.rule === rule);
}

/** The nodes by what blocks the pod there, the commonest first. */
function rank(nodes) {
  const blocked = Map.groupBy(nodes.filter((node) => !node.feasible), (node) => [...new Set(deciding(node).map(({ reason }) => plain(reason)))].join("; "));
  const ranked = [...blocked].sort((a, b) => b[1].length - a[1].length).map(([text, nodes], index) => {
    const [{ rule }] = deciding(nodes[0]), letter = String.fromCharCode(65 + (index % 26));
    return { text, nodes, letter, word: RULE_WORDS[rule] ?? rule, tone: rule === "NodeAffinity" ? "other" : index % TONES };
  });
  const open = nodes.filter((node) => node.feasible);
  return open.length ? [{ text: "Fits", nodes: open, letter: "✓", word: "fits", tone: "good" }, ...ranked] : ranked;
}

function overlay(answer, blockers) {
  const marks = new Map(), held = new Set(answer.standing?.nodes);
  for (const { nodes, letter, word, tone } of blockers) {
    for (const { name, reasons } of nodes) {
      const isNearest = name === answer.nearestNode, text = reasons.map(({ detail }) => detail).join("; ") || "fits";
      const special = held.has(name) ? "held for it" : isNearest && "nearest miss";
      marks.set(name, { text, mark: `${letter} · ${special || word}`, tone: special ? `${tone} nearest` : tone });
    }
  }
  return marks;
}

function explanation(answer, blockers, openName) {
  const open = answer.nodes.find((node) => node.name === openName), { fix, paste } = answer;
  const victims = answer.preemptions.flatMap((item) => item.victims.map((victim) => `${victim}, on ${item.node}`));
  return [
    back(), h("h2", answer.title), h("p.muted", `${counted(answer.pods, "pod")} in ${answer.namespace}`),
    answer.nearestNode ? [h("h3", "Nearest miss"), h("p", h("a", { href: route.link({ node: answer.nearestNode }), "data-key": "nearest" }, answer.nearestNode),
      answer.nearest.slice(answer.nearestNode.length))] : null,
    answer.why && answer.why !== answer.nearest && h("p.verdict.warn", capital(answer.why)),
    !answer.why && h("p.verdict.good", `It fits, and would go to ${answer.node}.`),
    answer.notes.map((note) => h("p", note)),
    victims.length > 0 && [h("h3", "It would preempt"), capped(victims, (victim) => h("p.code", victim), 20)],
    fix ? [h("h3", "Smallest fix"), h("p", `${capital(fix.steps.join("; "))}. It then fits on ${fix.node}.`),
      paste.command && copyable(paste.command), paste.yaml && [h("p.muted", `In the spec of ${paste.place}:`), copyable(paste.yaml)]]
      : answer.nearestNode && !victims.length && h("p.muted", "No small change to the pod makes it fit: the nodes, or the pods on them, have to change."),
    blockers.length > 0 && h("h3", "On the map"),
    blockers.map(({ text, nodes, letter, tone }) => h("div.row.key", h(`b.badge.tone-${tone}`, letter), h("span", text), h("span.muted", counted(nodes.length, "node")))),
    open ? [h("h3", `On ${open.name}`), open.feasible ? h("p", `It fits, with a score of ${open.total}.`) : open.reasons.map(({ rule, detail }) => h("p", h("span.muted", `${rule}: `), detail))]
      : blockers.length > 0 && h("p.hint", "Choose a node to see all that blocks the pod there."),
    answer.findings.length > 0 && h("h3", "In the manifest"),
    answer.findings.map((finding) => h("p", `${capital(finding.problem)}. `, h("span.muted", `Fix: ${finding.fix}`))),
  ];
}
