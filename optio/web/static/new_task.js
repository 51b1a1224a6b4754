// The form for a new task. Whether it has a repo, and when it runs, decide its type.

import { fieldsOf, senders } from "./actions.js";
import { call } from "./api.js";
import { $, debounced, latestOnly } from "./dom.js";
import { addTrigger } from "./triggers.js";

const form = $("#new-task");
const TIMING = { now: "that starts now", schedule: "that runs on a schedule", webhook: "that a webhook starts", later: "to run by hand" };

const typeOf = (place, when) => (place === "none" ? "standalone" : when === "now" ? "repo-task" : "repo-blueprint");

async function create({ place, when, config, ...fields }, path) {
  const type = typeOf(place, when);
  const title = fields.title ?? [...fields.prompt.trim().split("\n")[0]].slice(0, 100).join("");
  const { task } = await call("POST", path, { ...fields, title, type });
  if (type === "repo-task" || when === "later") return task;
  try {
    if (when === "now") return { id: (await call("POST", `${path}/${task.id}/runs`)).runId };
    await addTrigger({ type: when, config }, `${path}/${task.id}/triggers`);
    return task;
  } catch (error) {
    await call("DELETE", `${path}/${task.id}`); // or the next try would find its name taken
    throw error;
  }
}

async function rendered() {
  const { place, when, prompt = "", paramsSchema, config } = fieldsOf(form);
  if (!prompt.trim() || typeOf(place, when) === "repo-task") return { rendered: prompt, missing: [] };
  return call("POST", "/api/previews/prompt", { prompt, paramsSchema, schedule: config });
}

const showPreview = latestOnly((result) => {
  $("#preview").textContent = result.rendered || "…";
  const missing = result.missing?.length ? `Filled in for each run: ${result.missing.join(", ")}.` : "";
  $("#missing").textContent = result.error?.message ?? missing;
});

const previewSoon = debounced(() => showPreview(rendered().catch((error) => ({ error }))), 300);

function describe() {
  const [place, when] = [form.elements.place.value, form.elements.when.value];
  $("#outcome").textContent = `A ${place === "repo" ? "Repo" : "Standalone"} Task ${TIMING[when]}`;
  $("#create").textContent = when === "now" ? "Start the task" : "Save the task";
  $("#parameters").disabled = typeOf(place, when) === "repo-task";
  previewSoon();
}

$("#template")?.addEventListener("input", ({ target }) => {
  if (!target.value) return;
  form.elements.prompt.value = target.value;
  form.elements.paramsSchema.value = target.selectedOptions[0].dataset.schema;
});
form.addEventListener("input", describe);
senders.set("#new-task", create);
describe();
