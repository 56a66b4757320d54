// Keeps the page current, and lets filters and tabs change it in place. The server draws everything.

const RECONNECT_MS = 2000;
const TYPING_MS = 150;
const NOTICE_MS = 10000;

/** @typedef {{version: string | null, title: string, html: string}} Page */
/** @typedef {{page?: Page | null, outage?: string}} Update */

/** @type {EventSource | undefined} */
let source;
let reconnecting = 0;
let typing = 0;
/** The version that `main` shows. The server knows none by the name "none", and so sends its own. */
let version = "";
let isScrollDue = false;

/** @param {string} id */
function element(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.id || node.getAttribute("data-key") : null;
}

/**
 * Changes only what differs, so that focus, selection, scrolling and open details stay.
 * @param {Node} parent
 * @param {Node} wanted
 */
function morphChildren(parent, wanted) {
  const wantedKeys = new Set([...wanted.childNodes].map(keyOf));
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  /** @param {Node} node */
  const slotOf = (node) => `${node.nodeName} ${keyOf(node) ?? ""}`;
  for (const child of [...parent.childNodes]) {
    const slot = spare.get(slotOf(child));
    if (!wantedKeys.has(keyOf(child))) child.remove();
    else if (slot) slot.push(child);
    else spare.set(slotOf(child), [child]);
  }
  const children = [...wanted.childNodes].map((child) => {
    const old = spare.get(slotOf(child))?.shift();
    if (old) morph(old, child);
    return old ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * @param {Node} node
 * @param {Node} wanted
 */
function morph(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node instanceof HTMLDetailsElement) wanted.toggleAttribute("open", node.open);
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const value = wanted instanceof HTMLInputElement || wanted instanceof HTMLSelectElement ? wanted.value : "";
  const wasAtEnd = node.hasAttribute("data-tail") && node.scrollHeight - node.scrollTop - node.clientHeight < 8;
  morphChildren(node, wanted);
  if (wasAtEnd) node.scrollTop = node.scrollHeight;
  const isField = node instanceof HTMLInputElement || node instanceof HTMLSelectElement;
  if (isField && node !== document.activeElement && node.form?.hasAttribute("data-stay")) node.value = value;
}

/** @param {Page} page */
function show(page) {
  const template = document.createElement("template");
  template.innerHTML = page.html;
  const focused = document.activeElement;
  const hadLog = document.querySelector("[data-tail]") !== null;
  morphChildren(element("main"), template.content);
  // An element that has moved has lost the focus.
  if (focused instanceof HTMLElement || focused instanceof SVGElement) {
    (focused.isConnected ? focused : element("main")).focus({ preventScroll: true });
  }
  if (!hadLog) scrollLogs();
  if (isScrollDue) element("main").querySelector(".pages")?.closest(".card")?.scrollIntoView();
  isScrollDue = false;
  document.title = page.title;
  version = page.version ?? "";
  tick();
}

/**
 * @param {"" | "Live" | "Offline"} state
 * @param {string} [outage]
 */
function report(state, outage = "") {
  element("connection").textContent = state;
  element("connection").dataset.state = state;
  if (element("outage").textContent !== outage) element("outage").textContent = outage;
}

function connect() {
  source?.close();
  clearTimeout(reconnecting);
  // A browser opens only six connections to a host, so a hidden tab gives its own up.
  if (!version || document.hidden) return report("");
  const address = new URL(location.href);
  address.searchParams.set("version", version);
  source = new EventSource(address);
  source.onmessage = (event) => {
    /** @type {Update} */
    const { page, outage } = JSON.parse(event.data);
    if (page) show(page);
    element("main").removeAttribute("aria-busy");
    if (!version) connect();
    else if (outage)
      report(
        "Offline",
        `The cluster does not answer, so this page may be out of date. It catches up by itself. (${outage})`,
      );
    else report("Live");
  };
  source.onerror = () => {
    source?.close();
    reconnecting = setTimeout(connect, RECONNECT_MS);
    // A browser also ends the events of a page that it is leaving.
    setTimeout(() => {
      if (source?.readyState !== EventSource.CLOSED || document.hidden) return;
      report(
        "Offline",
        "Disconnected, so this page may be out of date. If trel ui was restarted, open the address that it printed. If your login has expired, reload.",
      );
    }, RECONNECT_MS / 2);
  };
}

function refresh() {
  version = "none";
  element("main").setAttribute("aria-busy", "true");
  connect();
}

/** @param {HTMLFormElement} form */
function applyFilters(form) {
  clearTimeout(typing);
  const address = new URL(form.action);
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string" && value) address.searchParams.set(name, value);
  }
  history.replaceState(null, "", address);
  refresh();
}

/** @param {Event} event */
function filtersOf(event) {
  const form = event.target instanceof Element ? event.target.closest("form[data-stay]") : null;
  return form instanceof HTMLFormElement ? form : null;
}

/** @param {number} seconds */
function roughly(seconds) {
  if (seconds >= 2 * 86400) return `${Math.floor(seconds / 86400)}d`;
  if (seconds >= 2 * 3600) return `${Math.floor(seconds / 3600)}h`;
  return seconds >= 120 ? `${Math.floor(seconds / 60)}m` : `${seconds}s`;
}

/** @param {number} seconds */
function exactly(seconds) {
  const minutes = Math.floor(seconds / 60);
  return minutes >= 60 ? `${Math.floor(minutes / 60)}h ${minutes % 60}m` : `${minutes}m ${seconds % 60}s`;
}

function tick() {
  for (const time of document.querySelectorAll("time")) {
    const since = Math.floor((Date.now() - Date.parse(time.dateTime)) / 1000);
    const text = time.hasAttribute("data-until") ? exactly(Math.max(0, -since)) : `${roughly(Math.max(0, since))} ago`;
    if (time.textContent !== text) time.textContent = text;
  }
}

function scrollLogs() {
  for (const log of document.querySelectorAll("[data-tail]")) log.scrollTop = log.scrollHeight;
}

/** @param {string} [chosen] */
function applyTheme(chosen) {
  if (chosen) document.documentElement.dataset.theme = chosen;
  // A browser that keeps no data for sites throws.
  try {
    if (chosen) localStorage.setItem("theme", chosen);
    else document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
  } catch {}
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  applyTheme((document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark");
}

applyTheme();

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[data-stay]") : null;
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  isScrollDue = link.dataset.stay === "top";
  history.pushState(null, "", link.href);
  refresh();
});

document.addEventListener("input", (event) => {
  const form = filtersOf(event);
  if (!form || !(event.target instanceof HTMLInputElement) || event.target.type !== "search") return;
  clearTimeout(typing);
  typing = setTimeout(() => applyFilters(form), TYPING_MS);
});

document.addEventListener("change", (event) => {
  const form = filtersOf(event);
  if (form && event.target instanceof HTMLSelectElement) applyFilters(form);
});

document.addEventListener("submit", (event) => {
  const form = filtersOf(event);
  if (!form) return;
  event.preventDefault();
  applyFilters(form);
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});

document.addEventListener("DOMContentLoaded", () => {
  version = element("main").dataset.version ?? "";
  element("theme").addEventListener("click", switchTheme);
  document.addEventListener("visibilitychange", connect);
  addEventListener("popstate", () => version && refresh());
  setTimeout(() => document.getElementById("notice")?.remove(), NOTICE_MS);
  setInterval(tick, 1000);
  tick();
  scrollLogs();
  connect();
});
