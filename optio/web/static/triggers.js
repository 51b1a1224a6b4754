// The fields of a trigger, in the form for a new task and on a definition's page.

import { fieldsOf, senders } from "./actions.js";
import { call } from "./api.js";
import { $, $$, debounced, latestOnly, make, reveal } from "./dom.js";

const firings = $("#firings");
const form = firings?.closest("form");

/** A fieldset with `data-if="name=value"` counts only while that field has that value. */
function showWhatApplies() {
  for (const fields of $$("[data-if]", form)) {
    const [name, value] = fields.dataset.if.split("=");
    fields.disabled = form.elements[name].value !== value;
  }
}

const showFirings = latestOnly((lines) => firings.replaceChildren(...lines));
const complaint = (error) => [make("p.problem", error.message.replace(/^The request is not valid. \w+: /, ""))];

function explain() {
  const { config } = fieldsOf(firings.closest("fieldset"));
  if (config) showFirings(call("POST", "/api/previews/schedule", config).then(describe, complaint));
}

function describe({ words, timezone, nextFireTimes }) {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "short", timeZone: timezone });
  return [make("b", words), make("ol", ...nextFireTimes.map((time) => make("li", format.format(new Date(time)))))];
}

/** A webhook's secret is in this one answer only. */
export async function addTrigger(given, path) {
  const reply = await call("POST", path, given);
  const { path: hook, secret } = reply.trigger.config;
  if (secret) await reveal({ URL: `${location.origin}/api/hooks/${hook}`, Secret: secret });
  return reply;
}

if (form) {
  const explainSoon = debounced(explain, 300);
  $("#zones").append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone)));
  form.elements["config.timezone"].defaultValue = Intl.DateTimeFormat().resolvedOptions().timeZone;
  for (const type of ["input", "reset"]) {
    form.addEventListener(type, () => {
      type === "reset" ? setTimeout(showWhatApplies) : showWhatApplies();
      explainSoon();
    });
  }
  senders.set("#new-trigger form", addTrigger);
  showWhatApplies();
  explain();
}
