// The Map view's panel: the cluster in sum, or the node that is open.

import { amounts, capital, capped, counted, empty, fill, gauge, h, number, patch } from "./dom.js";
import { STATES, shareOf, taintChip, taintsOf } from "./map.js";
import { api, asker, cluster, route } from "./state.js";

const FULLEST = 5;

export function overviewView(panel) {
  const head = h("div"), pods = h("div");
  const refreshPods = asker((name) => (name ? api("node", { name }) : Promise.resolve({})), (answer) =>
    patch(pods, answer.error ? h("p.bad", answer.error) : answer.pods && podTable(answer.pods)));
  let shown;
  fill(panel, head, pods);
  return {
    selected: () => [route.get("node")],
    onChoose: ([name]) => route.set({ node: name === route.get("node") ? "" : name }),
    refresh() {
      const name = route.get("node"), node = cluster.nodes.get(name), now = node ?? `${name} ${cluster.revision} ${route.get("fill")}`;
      if (shown !== now) {
        patch(head, name && h("button.quiet.back", { "data-key": "back", onclick: () => route.set({ node: "" }) }, "← Cluster"),
          !name ? summary() : node ? details(node) : empty(`There is no node ${name}`, "It may have been deleted. Choose another."));
      }
      shown = now;
      refreshPods(node ? name : "");
    },
  };
}

function gauges(nodes) {
  const offered = new Set(nodes.flatMap((node) => Object.keys(node.allocatable).filter((name) => node.allocatable[name])));
  const sum = (field, name) => nodes.reduce((total, node) => total + (node[field][name] ?? 0), 0);
  const names = [...offered].filter((name) => ["cpu", "memory", "pods"].includes(name) || name.includes("/"));
  return h("div.gauges", names.map((name) => gauge(name, sum("requested", name), sum("allocatable", name))));
}

function summary() {
  const nodes = [...cluster.nodes.values()];
  const tainted = Map.groupBy(nodes.flatMap(taintsOf), (taint) => taint);
  const row = (label, count, query) => h("button.row", { "data-key": query, onclick: () => route.set({ q: query }) },
    h("span", label), h("span.muted", counted(count, "node")));
  const states = Object.keys(STATES).map((state) => [state, nodes.filter((node) => node[state]).length]);
  const resource = route.get("fill") || "cpu";
  const fullest = nodes.toSorted((a, b) => shareOf(b, resource) - shareOf(a, resource)).slice(0, FULLEST).filter((node) => shareOf(node, resource));
  return [
    h("h2", `${counted(nodes.length, "node")}, ${counted(cluster.pods, "pod")}`),
    h("h3", "Requested"), gauges(nodes),
    nodes.length > FULLEST && fullest.length > 0 && h("section", { id: "fullest" }, h("h3", `Fullest, by ${resource}`), fullest.map((node) =>
      h("button.row", { "data-key": node.name, onclick: () => route.set({ node: node.name }) }, h("span", node.name), h("span.muted", `${Math.round(100 * shareOf(node, resource))}%`)))),
    h("h3", "Taints"),
    tainted.size ? capped([...tainted].sort((a, b) => b[1].length - a[1].length), ([taint, all]) => row(taintChip(taint), all.length, taint), 30)
      : h("p.muted", "No node is tainted."),
    states.some(([, count]) => count) && h("h3", "Out of use"),
    states.map(([state, count]) => count && row(state === "empty" ? "Empty, but for DaemonSets" : capital(STATES[state]), count, `is:${state}`)),
    cluster.warnings.length > 0 && [h("h3", "Not read"), capped(cluster.warnings, (text) => h("p.warn", text), 10)],
    h("p.hint", "Choose a node to see its pods. Keys: ", h("kbd", "1"), "–", h("kbd", "4"), " views, ", h("kbd", "/"),
      " search, arrows and ", h("kbd", "Enter"), " on the map, ", h("kbd", "Esc"), " back."),
  ];
}

function details(node) {
  const labels = Object.entries(node.labels).sort();
  return [
    h("h2", node.name),
    h("p.chips", ["down", "cordoned"].map((state) => node[state] && h("span.taint", STATES[state])), taintsOf(node).map(taintChip)),
    gauges([node]),
    h("p", h("a", { href: route.link({ view: "what-if", nodes: node.name, try: "" }), "data-key": "what-if" }, "What if it were tainted, drained or lost?")),
    h("details", h("summary", counted(labels.length, "label")), labels.map(([key, value]) => h("p.code", `${key}=${value}`))),
  ];
}

function podTable(pods) {
  if (!pods.length) return h("p.muted", "No pod is on this node.");
  const query = route.get("q").toLowerCase();
  const row = (pod) => h(`tr.${query && `${pod.namespace}/${pod.name} ${pod.workload}`.toLowerCase().includes(query) ? "match" : ""}`,
    h("td", h("span.muted", `${pod.namespace}/`), pod.name, pod.state && h("span.state", pod.state)),
    ["cpu", "memory"].map((name) => h("td.figure", pod.requests[name] ? amounts(name, pod.requests[name]) : "–")));
  return h("table", h("thead", h("tr", h("th", `Pods (${number(pods.length)})`), h("th.figure", "cpu"), h("th.figure", "memory"))),
    h("tbody", pods.map(row)));
}
