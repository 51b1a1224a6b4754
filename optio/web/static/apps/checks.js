// What the host page refuses without calling the service. The service checks it all again.

import { Refusal } from "./service.js";

const MAX_DEPTH = 32;
const MAX_INPUTS = 5;
const MAX_BYTES = 32 * 2 ** 20;
const BYTES_A_VALUE = 16;
const UNSAFE_KEYS = ["__proto__", "constructor", "prototype"];

function insist(isMet, text) {
  if (!isMet) throw new Refusal("invalid", text);
}

const matching = (pattern, what) => (value) => {
  insist(typeof value === "string" && pattern.test(value), `${what} is not valid`);
  return value;
};

const isTextUpTo = (most, value) => typeof value === "string" && value.length <= 2 * most && [...value].length <= most;
const KEY = /^[a-z][a-z0-9_]{0,39}$/;
const inputName = matching(KEY, "an input's name");

export const isRecord = (value) => Object.prototype.toString.call(value) === "[object Object]";
export const templateKey = matching(KEY, "the template key");
export const taskId = matching(/^[A-Za-z0-9-]{1,100}$/, "the task id");
export const slug = matching(/^[a-z][a-z0-9-]{1,48}$/, "the slug");

export function rowId(value) {
  insist(value == null || isTextUpTo(100, value), "rowId must be text of up to 100 characters");
  return value;
}

export function inputs(given) {
  if (given === undefined) return given;
  insist(isRecord(given), "task inputs must be an object");
  insist(Object.keys(given).length <= MAX_INPUTS, `a task takes at most ${MAX_INPUTS} inputs`);
  for (const [name, value] of Object.entries(given)) {
    inputName(name);
    insist(Number.isFinite(value) || isTextUpTo(200, value), `task input "${name}" must be a number, or text of up to 200 characters`);
  }
  return given;
}

/** The size is counted too, because a small message can hold one list many times over. */
export function plain(params) {
  let left = MAX_BYTES;
  function visit(value, depth) {
    left -= BYTES_A_VALUE + (typeof value === "string" || Array.isArray(value) || value instanceof String ? value.length : 0);
    if (left < 0) throw new Refusal("limit", "params are too large");
    insist(typeof value !== "bigint" && !ArrayBuffer.isView(value), "params must be plain data");
    if (value === null || typeof value !== "object") return;
    insist(depth <= MAX_DEPTH, `params are nested more than ${MAX_DEPTH} deep`);
    for (const key of Object.keys(value)) {
      insist(!UNSAFE_KEYS.includes(key), `params may not have the key ${key}`);
      left -= key.length;
      visit(value[key], depth + 1);
    }
  }
  visit(params, 1);
  return params;
}
