// The list of runs: filters that live in the address, and actions on a selection.

import { attempt } from "./actions.js";
import { call } from "./api.js";
import { $, $$, confirmed, debounced, on, toast } from "./dom.js";
import { refresh } from "./live.js";

const filters = $("#filters");

function applyFilters() {
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refresh();
}

const applySoon = debounced(applyFilters, 120);
filters.addEventListener("input", ({ target }) => (target.type === "search" ? applySoon() : applyFilters()));
filters.addEventListener("submit", (event) => event.preventDefault());

const boxes = () => $$(".row [type=checkbox]");
const selected = () => boxes().filter((box) => box.checked);
let lastPicked;

function showSelection() {
  const count = selected().length;
  $("#bulk").hidden = !count;
  $("#bulk output").value = `${count} selected`;
}

on("click", ".row [type=checkbox]", (box, event) => {
  const [from, to] = [box, lastPicked].map((end) => boxes().indexOf(end)).sort((a, b) => a - b);
  if (event.shiftKey && from >= 0) for (const between of boxes().slice(from, to + 1)) between.checked = box.checked;
  lastPicked = box;
  showSelection();
});
on("click", "[data-select]", (button) => {
  for (const box of boxes()) box.checked = button.dataset.select === "all";
  showSelection();
});
document.addEventListener("redrawn", showSelection);

on("click", "[data-bulk]", async (button) => {
  const [action, chosen] = [button.dataset.bulk, selected()];
  if (action === "cancel" && !(await confirmed(`This stops ${chosen.length} selected, with their agents.`, "Cancel tasks"))) return;
  await attempt(button, async () => {
    const results = await Promise.allSettled(
      chosen.map((box) => call("POST", `/api/tasks/${box.value}/${action}`).then(() => (box.checked = false))),
    );
    const refused = results.filter((result) => result.reason);
    const summary = `${action === "cancel" ? "Cancelled" : "Retried"} ${chosen.length - refused.length} of ${chosen.length}.`;
    toast(`${summary} ${refused[0]?.reason.message ?? ""}`, refused.length > 0);
    await refresh();
  });
});
