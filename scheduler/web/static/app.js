// Follows the server, and keeps the map, the controls and the open view in step with the address.

import { countdownsView } from "./countdowns.js";
import { $, capital, counted, empty, fill, h, number, patch } from "./dom.js";
import { EFFECT_MARKS, STATES, drawMap, reveal } from "./map.js";
import { overviewView } from "./overview.js";
import { pendingView } from "./pending.js";
import { api, asker, cluster, describe, route } from "./state.js";
import { whatIfView } from "./what-if.js";

const POLL_MS = 700;
const VIEWS = { map: overviewView, pending: pendingView, countdowns: countdownsView, "what-if": whatIfView };
const USUAL_GROUPS = [/pool|nodegroup/i, /^topology\.kubernetes\.io\/zone$/, /instance-type$/];
const NO_GROUP = "-";

let view, viewName, ready = false, matches = null, labelKeys = [], shownNode;

const search = asker((question) => {
  const [q] = JSON.parse(question);
  return q ? api("search", { q }) : Promise.resolve({});
}, (answer) => {
  matches = answer.nodes ? new Set(answer.nodes) : null;
  $("matches").textContent = !matches ? "" : [counted(matches.size, "node"), answer.pods && counted(answer.pods, "pod")].filter(Boolean).join(", ");
  update();
});

function redraw() {
  const group = route.get("group") || USUAL_GROUPS.map((usual) => labelKeys.find((key) => usual.test(key))).find(Boolean) || NO_GROUP;
  const resource = route.get("fill") || "cpu", sort = route.get("sort") || "name", found = view.searchesItself?.() ? null : matches;
  [$("group").value, $("fill").value, $("sort").value] = [group, resource, sort];
  $("matches").hidden = !found;
  drawMap({
    group: group === NO_GROUP ? "" : group, resource, sort, matches: found, selected: new Set(view.selected()),
    overlay: view.overlay, multiple: view.multiple, onChoose: view.onChoose,
  });
  showNotice(!cluster.nodes.size ? empty("There are no nodes", cluster.live ? "They appear here as they join the cluster."
    : ["Give the cluster too: ", h("code", "kubectl get nodes,pods -A -o json"), " as a file, or ", h("code", "--live"), "."])
    : found?.size === 0 && empty("Nothing matches", "Search looks at nodes' names, labels and taints, and at the pods on them. Esc clears it."));
}

function showNotice(content) {
  $("notice").hidden = !content;
  patch($("notice"), content);
}

function update() {
  const name = Object.hasOwn(VIEWS, route.get("view")) ? route.get("view") : "map";
  for (const link of document.querySelectorAll("nav a")) {
    link.href = route.link({ view: link.dataset.view });
    link.ariaCurrent = link.dataset.view === name ? "page" : null;
  }
  if (!ready) return;
  showOutages();
  const opened = name !== viewName;
  if (opened) {
    $("readout").textContent = "";
    const panel = h("div");
    fill($("panel"), panel);
    document.body.dataset.view = viewName = name;
    view = VIEWS[name](panel, redraw, () => matches);
  }
  if ($("search").value.trim() !== route.get("q")) $("search").value = route.get("q");
  search(JSON.stringify([route.get("q"), route.get("q") && cluster.revision]));
  view.refresh();
  redraw();
  if (opened) reveal(view.selected()[0]);
  if (shownNode !== route.get("node")) reveal((shownNode = route.get("node")));
}

function offer(select, values, label = (value) => value) {
  if ([...select.options].map((option) => option.value).join() === values.join()) return;
  fill(select, values.map((value) => h("option", { value }, label(value))));
}

function takeNodes({ nodes, removed, complete }) {
  if (complete) cluster.nodes.clear();
  for (const name of removed) cluster.nodes.delete(name);
  for (const node of nodes) cluster.nodes.set(node.name, node);
  const keys = new Set(), resources = new Set(["cpu", "memory", "pods"]);
  for (const node of cluster.nodes.values()) {
    for (const key in node.labels) keys.add(key);
    for (const name in node.allocatable) if (node.allocatable[name]) resources.add(name);
  }
  labelKeys = [...keys].sort();
  offer($("group"), [NO_GROUP, ...labelKeys], (key) => (key === NO_GROUP ? "nothing" : key));
  offer($("fill"), [...resources]);
}

function showOutages() {
  const link = (text, changes) => [" ", h("a", { "data-key": text, href: route.link({ node: "", pod: "", ...changes }) }, text)];
  $("outages").hidden = !cluster.outages.length;
  patch($("outages"), h("b", `${capital(cluster.outages.join("; "))}.`),
    link("Which nodes?", { view: "map", q: "is:down" }), link("What waits?", { view: "pending", q: "" }));
}

function showConnection(doubt, words) {
  $("doubt").hidden = !doubt;
  if ($("doubt").textContent !== doubt) $("doubt").textContent = doubt;
  if ($("connection").textContent !== words) $("connection").textContent = words;
  $("connection").className = doubt ? "lost" : cluster.live && ready ? "live" : "";
}

async function poll() {
  try {
    const state = await api("state", { since: cluster.revision });
    $("origin").textContent = state.origin;
    document.title = `podberth: ${state.origin}`;
    cluster.live = state.live;
    if (state.nodes) {
      if (state.complete || state.nodes.length || state.removed.length) takeNodes(state);
      Object.assign(cluster, { revision: state.revision, pods: state.pods, warnings: state.warnings, outages: state.outages });
      $("pending-count").textContent = state.waiting ? number(state.waiting) : "";
      $("countdown-count").textContent = state.evictions ? number(state.evictions) : "";
      ready = true;
      showConnection(state.doubt && `Lost touch, so this may be out of date: ${state.doubt}`, state.doubt ? "Lost touch" : state.live ? "Live" : "");
      update();
    } else {
      showConnection("", "");
      showNotice(state.doubt ? empty("Cannot read the cluster", `${state.doubt}. It keeps trying. Check --context, and that you may list and watch nodes and pods in all namespaces.`)
        : empty("Reading the cluster…", `${counted(state.pods, "pod")} so far.`));
    }
  } catch (fault) {
    showConnection(describe(fault), "Lost touch");
  }
  setTimeout(poll, ready ? POLL_MS : 150);
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme ?? "";
  if (theme) localStorage.setItem("theme", theme);
}

$("theme").addEventListener("click", () => {
  const now = localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  setTheme(now === "dark" ? "light" : "dark");
});
$("search").addEventListener("input", ({ target }) => route.set({ q: target.value.trim() }, { remember: false }));
for (const id of ["group", "fill", "sort"]) $(id).addEventListener("change", ({ target }) => route.set({ [id]: target.value }));
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    const open = ["q", "node", "pod", "nodes"].find(route.get);
    return open && route.set({ [open]: "" });
  }
  if (event.target.matches("input, select")) return;
  const name = Object.keys(VIEWS)[event.key - 1];
  if (name) route.set({ view: name });
  if (event.key === "/") (event.preventDefault(), $("search").focus());
});

fill($("legend"), Object.entries(EFFECT_MARKS).map(([effect, mark]) => h("span", h(`span.mark.${effect}`, mark), effect)),
  Object.entries(STATES).map(([state, word]) => h("span", h(`span.swatch.${state}`), word)));
setTheme(localStorage.getItem("theme"));
route.watch(update);
update();
poll();
