// The nodes as tiles. A view lays an overlay on them: a tone, a mark and a few words for each node.

import { $, amounts, counted, fill, h, number, patch } from "./dom.js";
import { cluster } from "./state.js";

export const EFFECT_MARKS = { NoExecute: "✕", NoSchedule: "▲", PreferNoSchedule: "△" };
const CORDON = "node.kubernetes.io/unschedulable:NoSchedule";
const byName = new Intl.Collator("en", { numeric: true }).compare;

export const effectOf = (taint) => taint.slice(taint.lastIndexOf(":") + 1);
export const taintsOf = (node) => node.taints.filter((taint) => taint !== CORDON);
export const shareOf = (node, resource) => (node.allocatable[resource] ? (node.requested[resource] ?? 0) / node.allocatable[resource] : 0);
export const STATES = { down: "not Ready", cordoned: "cordoned", empty: "empty" };

const root = $("map");
const tiles = new Map(), frames = new Map();
let groups = [], order = [], layoutKey, current, anchor;
let settings = {};

/** `settings`: group, resource, sort, matches (a Set or null), selected (a Set), overlay(node), onChoose(names), multiple. */
export function drawMap(next) {
  settings = next;
  const nodes = [...cluster.nodes.values()];
  const size = nodes.length > 400 ? "small" : nodes.length > 12 ? "medium" : "large";
  const direction = { fullest: -1, emptiest: 1 }[settings.sort];
  const byShare = (a, b) => direction * (shareOf(a, settings.resource) - shareOf(b, settings.resource));
  if (direction) nodes.sort(byShare);
  const key = JSON.stringify([settings.group, size, direction, nodes.map((node) => [node.name, node.labels[settings.group]])]);
  if (key !== layoutKey) layOut(nodes.sort((a, b) => (direction && byShare(a, b)) || byName(a.name, b.name)), size);
  layoutKey = key;
  root.setAttribute("aria-multiselectable", Boolean(settings.multiple));
  for (const group of groups) {
    const members = group.names.map((name) => cluster.nodes.get(name));
    // Among thousands of tiles, a taint that the whole group has is said once, in its heading.
    const shared = size === "small" ? taintsOf(members[0]).filter((taint) => members.every((node) => node.taints.includes(taint))) : [];
    for (const node of members) paint(tiles.get(node.name), node, size, shared);
    summarize(group, members, shared);
  }
  if (!order.includes(current) || current.parentElement.parentElement.hidden) {
    moveTo(order.find((tile) => !tile.parentElement.parentElement.hidden), false);
  }
}

export function reveal(name) {
  const tile = tiles.get(name);
  if (tile) moveTo(tile, false);
  tile?.scrollIntoView({ block: isOnScreen(tile) ? "nearest" : "center" });
}

function isOnScreen(tile) {
  const box = tile.getBoundingClientRect(), view = root.getBoundingClientRect();
  return box.top >= view.top && box.bottom <= view.bottom;
}

function layOut(nodes, size) {
  const hadFocus = root.contains(document.activeElement);
  for (const name of tiles.keys()) if (!cluster.nodes.has(name)) tiles.delete(name);
  const byValue = Map.groupBy(nodes, (node) => node.labels[settings.group]);
  const values = [...byValue.keys()].sort((a, b) => byName(a, b)); // Those without the label come last.
  const titleOf = (value) => value ?? (settings.group ? `no ${settings.group}` : "All nodes");
  const titles = new Set(values.map(titleOf));
  for (const title of frames.keys()) if (!titles.has(title)) frames.delete(title);
  groups = values.map((value) => Object.assign(frameOf(titleOf(value)), { names: byValue.get(value).map((node) => node.name) }));
  for (const { element, names } of groups) fill(element.lastChild, names.map(tileOf));
  order = groups.flatMap((group) => group.names.map(tileOf));
  root.className = size;
  fill(root, groups.map((group) => group.element));
  if (hadFocus) current?.focus({ preventScroll: true });
}

function frameOf(title) {
  if (!frames.has(title)) {
    const summary = h("span.muted"), all = h("button.quiet.select-all", { type: "button", onclick: () => choose(frames.get(title).names) });
    const element = h("div.group", { role: "group", "aria-label": title }, h("div.group-head", h("h2", title || '""'), summary, all), h("div.tiles"));
    frames.set(title, { summary, all, element });
  }
  return frames.get(title);
}

const found = (names) => names.filter((name) => settings.matches?.has(name) ?? true);

/** Of several nodes at once, only those that the search finds. */
const choose = (names) => settings.onChoose(found(names));

function tileOf(name) {
  if (!tiles.has(name)) tiles.set(name, h("div", { role: "option", tabindex: -1, "data-node": name }));
  return tiles.get(name);
}

function summarize({ names, summary, all, element }, nodes, shared) {
  const { resource, matches } = settings;
  const sum = (field) => nodes.reduce((total, node) => total + (node[field][resource] ?? 0), 0);
  const idle = nodes.filter((node) => node.empty).length, down = nodes.filter((node) => node.down).length, room = sum("allocatable");
  const text = [counted(nodes.length, "node"), down && `${number(down)} not Ready`, room && `${Math.round(100 * (sum("requested") / room))}% of ${resource}`,
    idle && `${number(idle)} empty`, shared.length > 0 && `all with ${shared.join(", ")}`].filter(Boolean).join(" · ");
  const count = found(names).length;
  patch(summary, text);
  patch(all, matches ? `Select ${count === 1 ? "this one" : `these ${number(count)}`}` : "Select all");
  element.hidden = !count;
}

function paint(tile, node, size, shared) {
  const { resource, matches, selected } = settings, over = settings.overlay?.(node);
  const faded = Boolean(matches) && !matches.has(node.name), chosen = selected.has(node.name);
  const look = `${size}|${shared}|${resource}|${over?.tone}|${over?.mark}|${over?.text}|${Boolean(settings.overlay)}`;
  if (tile.node !== node || tile.look !== look) draw(tile, node, size, over, shared);
  Object.assign(tile, { node, look });
  if (tile.classList.contains("faded") !== faded) tile.classList.toggle("faded", faded);
  if (tile.ariaSelected !== String(chosen)) tile.ariaSelected = chosen;
}

function draw(tile, node, size, over, shared) {
  const { resource } = settings, taints = taintsOf(node);
  const room = node.allocatable[resource] ?? 0, asked = node.requested[resource] ?? 0;
  const share = shareOf(node, resource), percent = room ? `${Math.round(100 * share)}%` : "–";
  const effects = Object.keys(EFFECT_MARKS).filter((effect) => taints.some((taint) => effectOf(taint) === effect && !shared.includes(taint)));
  const states = Object.keys(STATES).filter((state) => node[state]), words = states.map((state) => STATES[state]);
  const usage = room ? `${resource} ${amounts(resource, asked, room).join(" of ")}` : `no ${resource}`;
  tile.className = ["tile", ...states, over ? `tone-${over.tone}` : settings.overlay && "aside"].filter(Boolean).join(" ");
  tile.style.setProperty("--share", Math.min(share, 1));
  tile.ariaLabel = [node.name, over?.text, usage, ...words, ...taints].filter(Boolean).join(", ");
  tile.dataset.effect = effects[0] ?? "";
  if (size === "small") {
    tile.textContent = over ? over.mark.slice(0, 1) : (EFFECT_MARKS[effects[0]] ?? "");
    return;
  }
  const marks = size === "large" ? taints.slice(0, 3).map(taintChip)
    : effects.map((effect) => h(`span.mark.${effect}`, EFFECT_MARKS[effect]));
  fill(tile, h("span.name", size === "large" ? node.name : shortName(node.name)),
    h("span.facts", over ? h("b.badge", over.mark) : h("span.percent", percent),
      size === "large" && !over && h("span.muted", usage), size !== "large" && marks, h("span.states", words.join(", "))),
    size === "large" && [over && h("span.words", over.text), marks]);
}

export const taintChip = (taint) =>
  h("span.taint", h(`span.mark.${effectOf(taint)}`, EFFECT_MARKS[effectOf(taint)] ?? "?"), taint);

/** Clouds put what tells nodes apart at the end of the first label. */
function shortName(name) {
  const host = /^[\d.]+$/.test(name) ? name : name.split(".")[0];
  return host.length > 18 ? `…${host.slice(-17)}` : host;
}

function moveTo(tile, focus = true) {
  if (!tile) return;
  if (current) current.tabIndex = -1;
  current = tile;
  tile.tabIndex = 0;
  if (focus) tile.focus();
}

/** The tile in the next row up or down that is nearest to this one. */
function vertical(shown, index, step) {
  const from = shown[index].getBoundingClientRect();
  let best, row;
  for (let at = index + step; shown[at]; at += step) {
    const box = shown[at].getBoundingClientRect(), distance = Math.abs(box.left - from.left);
    if (box.top === from.top) continue;
    if (box.top !== (row ??= box.top)) break;
    if (!best || distance < best.distance) best = { tile: shown[at], distance };
  }
  return best?.tile;
}

root.addEventListener("keydown", (event) => {
  if (event.target !== current) return;
  const shown = order.filter((tile) => !tile.parentElement.parentElement.hidden), index = shown.indexOf(current);
  const take = () => settings.onChoose([current.dataset.node]);
  const action = {
    ArrowRight: () => moveTo(shown[index + 1]),
    ArrowLeft: () => moveTo(shown[index - 1]),
    ArrowDown: () => moveTo(vertical(shown, index, 1)),
    ArrowUp: () => moveTo(vertical(shown, index, -1)),
    Home: () => moveTo(shown[0]),
    End: () => moveTo(shown.at(-1)),
    Enter: take,
    " ": take,
  }[event.key];
  if (action) event.preventDefault();
  action?.();
});

root.addEventListener("click", (event) => {
  const tile = event.target.closest(".tile");
  if (!tile) return;
  const [first, last] = [order.indexOf(anchor ?? tile), order.indexOf(tile)].sort((a, b) => a - b);
  moveTo((anchor = tile));
  if (event.shiftKey && settings.multiple && first >= 0) choose(order.slice(first, last + 1).map((each) => each.dataset.node));
  else settings.onChoose([tile.dataset.node]);
});

for (const type of ["mouseover", "focusin"]) {
  root.addEventListener(type, ({ target }) => ($("readout").textContent = target.closest(".tile")?.ariaLabel ?? ""));
}
