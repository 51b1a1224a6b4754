// Buttons and forms that call the API, as their attributes say:
//
//   data-call="POST /api/…"   what to call; a form sends its fields, and a button its `data-body`
//   data-confirm="…"          ask first
//   data-done="…"             say so afterwards
//   data-reveal="Label"       show the reply's token, once
//   data-then="/x/{a.b}"      go there, with values from the reply; `data-go` takes an address as it is
//   data-open="id"            open that dialog; `data-close` closes the one that it is in

import { call } from "./api.js";
import { $, $$, confirmed, on, reveal, toast } from "./dom.js";
import { loadParts, refresh } from "./live.js";

/** A field named `a.b` goes in the object `a`. `data-as` is `json` or `lines`. Empty fields are left out, or null. */
export function fieldsOf(form, { emptyAsNull = false } = {}) {
  const body = {};
  for (const field of $$("[name]:enabled", form)) {
    if (field.type === "radio" && !field.checked) continue;
    const value = valueOf(field);
    if (value === null && !emptyAsNull) continue;
    const [, outer, inner] = field.name.match(/^([^.]*)\.?(.*)$/s);
    body[outer] = inner ? { ...body[outer], [inner]: value } : value;
  }
  return body;
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.dataset.as === "lines") return field.value.split("\n").map((item) => item.trim()).filter(Boolean);
  if (field.value === "") return null;
  if (field.type === "number") return field.valueAsNumber;
  try {
    return field.dataset.as === "json" ? JSON.parse(field.value) : field.value;
  } catch (error) {
    throw new Error(`${$("span", field.labels[0]).textContent} is not JSON: ${error.message}`);
  }
}

/** Runs `work` once at a time for a form or button, and shows its failure there. */
export async function attempt(source, work) {
  if (source.matches("[data-busy]")) return;
  const problem = $(".problem", source);
  problem?.replaceChildren();
  source.toggleAttribute("data-busy", true);
  try {
    await work();
  } catch (error) {
    if (source.matches("[data-instant]")) source.reset();
    problem ? problem.replaceChildren(error.message) : toast(error.message, true);
  } finally {
    source.removeAttribute("data-busy");
  }
}

/** Takes the place of a form's plain call. It gets the fields and resolves to the reply. */
export const senders = new Map();

async function act(source) {
  const { confirm, done, reveal: secretName, then, go, body } = source.dataset;
  const [method, path] = source.dataset.call.split(" ");
  const isForm = source instanceof HTMLFormElement;
  if (confirm && !(await confirmed(confirm, source.textContent.trim()))) return;
  let isStale = false;
  await attempt(source, async () => {
    const given = isForm ? fieldsOf(source, { emptyAsNull: ["PATCH", "PUT"].includes(method) }) : body && JSON.parse(body);
    const send = [...senders].find(([selector]) => source.matches(selector))?.[1];
    const reply = await (send ? send(given, path) : call(method, path, given));
    if (isForm && !then && !source.matches("[data-instant]")) source.reset();
    source.closest("dialog")?.close();
    const warning = reply?.warning ?? reply?.validation?.error;
    if (warning || done) toast(warning ?? done, Boolean(warning));
    if (secretName) await reveal({ [secretName]: reply.token });
    const valueAt = (_, keys) => keys.split(".").reduce((value, key) => value[key], reply);
    if (then || go) location.assign(go ?? then.replace(/\{([\w.]+)\}/g, valueAt));
    else isStale = true;
  });
  if (isStale && source.closest("[data-load]")) loadParts({ again: true });
  if (isStale) await refresh();
}

on("click", "button[data-call]", act);
on("submit", "form[data-call]", (form, event) => {
  event.preventDefault();
  act(form);
});
on("change", "form[data-instant]", (form) => form.requestSubmit());
on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
