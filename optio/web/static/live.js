// Keeps a page current. The server draws it again, and each `data-live` element that differs is replaced.
// A `data-load` element is filled from its own address, for what has to wait for a git host.

import { UNREACHABLE, listen } from "./api.js";
import { $, $$, make } from "./dom.js";

const MIN_GAP_MS = 250;
const SAFETY_NET_MS = 10_000; // costs, checks and "2m ago" change with no event
const FOCUSABLE = "a, button, input, select, textarea, [tabindex]";

const drawn = new Map($$("[data-live]").map((region) => [region.id, region.innerHTML]));
let running = null;
let next = null;

async function read(address) {
  const response = await fetch(address).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.redirected) location.reload(); // the session has ended
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error($("#error", page)?.textContent ?? UNREACHABLE);
  return page;
}

/** Resolves once the page shows what the server knew at the time of the call, or the try has failed. */
export function refresh() {
  if (running) return (next ??= running.then(() => ((next = null), refresh())));
  const done = redraw().catch(() => {}); // the next event or tick tries again
  running = done.then(() => new Promise((resolve) => setTimeout(resolve, MIN_GAP_MS))).then(() => (running = null));
  return done;
}

async function redraw() {
  const address = location.href;
  const page = await read(address);
  if (address !== location.href) return;
  if (!$$("[data-live]").every((region) => page.getElementById(region.id))) return location.reload();
  for (const region of $$("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (drawn.get(region.id) === fresh.innerHTML || $("dialog[open], [data-busy]", region)) continue;
    drawn.set(region.id, fresh.innerHTML);
    replace(region, fresh);
  }
  for (const part of $$("[data-load]")) {
    const wanted = page.getElementById(part.id)?.dataset.load;
    if (wanted && wanted !== part.dataset.load) part.dataset.load = wanted;
  }
  loadParts();
  document.dispatchEvent(new Event("redrawn"));
}

/** Fields and loaded parts that have an id are kept as they are, and so is the focus. */
function replace(region, fresh) {
  const focused = region.contains(document.activeElement) && document.activeElement;
  const place = $$(FOCUSABLE, region).indexOf(focused);
  for (const kept of $$(":is(input, textarea, select, [data-load])[id]", region)) {
    const twin = fresh.ownerDocument.getElementById(kept.id);
    if (twin?.dataset.load) kept.dataset.load = twin.dataset.load;
    twin?.replaceWith(kept);
  }
  region.replaceChildren(...fresh.childNodes);
  if (focused) (focused.id ? document.getElementById(focused.id) : $$(FOCUSABLE, region)[place])?.focus({ preventScroll: true });
}

const loaded = new WeakMap();
const inView = new IntersectionObserver((sightings) => {
  for (const { target, isIntersecting } of sightings) {
    if (!isIntersecting) continue;
    inView.unobserve(target);
    load(target);
  }
});

/** Each is loaded once it is in view. */
export function loadParts({ again = false } = {}) {
  for (const part of $$("[data-load]")) {
    if (again || loaded.get(part) !== part.dataset.load) inView.observe(part);
  }
}

async function load(part) {
  const address = part.dataset.load;
  loaded.set(part, address);
  const content = await read(address).then(
    (page) => {
      const wasOpen = new Map($$("[data-fold]", part).map((fold) => [fold.dataset.fold, fold.open]));
      for (const fold of $$("[data-fold]", page)) fold.open = wasOpen.get(fold.dataset.fold) ?? fold.open;
      return [...page.body.childNodes];
    },
    (error) => {
      const retry = Object.assign(make("button", "Try again"), { onclick: () => load(part) });
      return [make("div.notice.failed", make("span", error.message), retry)];
    },
  );
  if (address !== part.dataset.load) return;
  const isSame = content.length === part.childNodes.length && content.every((node, place) => node.isEqualNode(part.childNodes[place]));
  if (!isSame) part.replaceChildren(...content); // or a selection in it would be lost for nothing
  part.removeAttribute("aria-busy");
  loadParts();
}

export function refreshIfSeen() {
  if (!document.hidden) refresh();
}

loadParts();
if ($("[data-events]")) listen(() => "/ws/events", refreshIfSeen);
if ($("[data-events], #task")) {
  setInterval(refreshIfSeen, SAFETY_NET_MS);
  document.addEventListener("visibilitychange", refreshIfSeen);
}
