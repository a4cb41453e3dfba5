// Builds elements and words. Text from the cluster only ever becomes a text node or an attribute's value.

export const $ = (id) => document.getElementById(id);

/** `h("p.note", {title}, "text", child)`. Properties named `on...` are listeners; empty children are left out. */
export function h(spec, ...parts) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (parts[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(parts.shift())) {
      if (name.startsWith("on")) element[name] = value;
      else if (name.startsWith("--")) element.style.setProperty(name, value);
      else if (value !== false && value != null) element.setAttribute(name, value);
    }
  }
  element.append(...parts.flat(Infinity).filter(Boolean));
  return element;
}

/** Makes these the element's children, and moves none that is in its place: that would cost a click, or the focus. */
export function fill(element, ...children) {
  const wanted = new Set(nodesOf(children));
  for (const child of [...element.childNodes]) if (!wanted.has(child)) child.remove();
  let next = element.firstChild;
  for (const child of wanted) child === next ? (next = next.nextSibling) : element.insertBefore(child, next);
}

/** Makes the element's children look like these, and keeps each one that has the same tag and `data-key`. */
export function patch(element, ...children) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const present = Map.groupBy([...element.childNodes].reverse(), identity);
  fill(element, nodesOf(children).map((fresh) => renew(present.get(identity(fresh))?.pop(), fresh)));
}

const nodesOf = (children) => children.flat(Infinity).filter(Boolean).map((child) => (child instanceof Node ? child : new Text(child)));

function renew(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.matches(".copyable")) { // Its key is all that it shows, and it may be saying "Copied".
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name) && !["open", "style"].includes(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (name !== "style" && old.getAttribute(name) !== value) old.setAttribute(name, value);
    if (old.style.cssText !== fresh.style.cssText) old.style.cssText = fresh.style.cssText;
    old.onclick = fresh.onclick;
    patch(old, [...fresh.childNodes]);
  }
  return old;
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function few(names, most = 3) {
  const rest = names.length - most;
  return rest > 0 ? `${names.slice(0, most).join(", ")} and ${number(rest)} more` : names.join(", ");
}

export function duration(seconds) {
  const whole = Math.ceil(seconds);
  for (const [large, unit, small, smallUnit] of [[86400, "d", 3600, "h"], [3600, "h", 60, "m"], [60, "m", 1, "s"]]) {
    if (whole < large) continue;
    const rest = Math.floor((whole % large) / small);
    return `${Math.floor(whole / large)}${unit}${rest ? String(rest).padStart(2, "0") + smallUnit : ""}`;
  }
  return `${whole}s`;
}

/** Amounts that are read together, in one unit. */
export function amounts(resource, ...values) {
  const rounded = (figure) => number(Number(figure < 1 ? figure.toPrecision(2) : figure.toFixed(figure < 100 ? 2 : 0)));
  if (resource === "cpu") return values.map((value) => rounded(value / 1000));
  if (!/^(memory|ephemeral-storage|hugepages-)/.test(resource)) return values.map(number);
  const largest = Math.max(...values), [power, unit] = largest >= 2 ** 43 ? [40, "Ti"] : largest >= 2 ** 30 ? [30, "Gi"] : [20, "Mi"];
  return values.map((value) => (value ? rounded(value / 2 ** power) + unit : "0"));
}

export function gauge(resource, requested = 0, allocatable = 0) {
  const share = allocatable ? Math.min(requested / allocatable, 1) : 0;
  return h("div.gauge", h("span", resource), h("span.bar", { "--share": share }),
    h("span.figure", amounts(resource, requested, allocatable).join(" of ")));
}

/** The first items of a list, and a line that says how many are left out. */
export function capped(items, render, most = 100) {
  const rest = items.length - most;
  return [items.slice(0, most).map(render), rest > 0 && h("p.muted", `… and ${number(rest)} more.`)];
}

export function copyable(text) {
  async function copy({ target }) {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  }
  return h("div.copyable", { "data-key": text }, h("pre", text), h("button", { type: "button", onclick: copy }, "Copy"));
}

export const named = (name, namespace) => h("span", name, h("span.muted", ` in ${namespace}`));

export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));
