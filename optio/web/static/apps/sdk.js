// `window.kyoube`. The host page puts this in an app's frame, ahead of the app's own code.

(() => {
  "use strict";

  const TIMEOUT_MS = 30_000;
  const GREETING_GAP_MS = 250;
  const MAX_GREETINGS = 20;

  const host = window.parent;
  const nonce = window.__kyoubeNonce;
  delete window.__kyoubeNonce;
  document.currentScript.remove();

  class KyoubeError extends Error {
    constructor(code, message) {
      super(message);
      this.name = "KyoubeError";
      this.code = code;
    }
  }

  const failure = (code, text) => new KyoubeError(code, `${code}: ${text}`);
  const unanswered = new Map();
  const watchers = new Map(); // a set of them for each task id
  let sent = 0;
  let context = null;
  let welcome;
  const welcomed = new Promise((resolve) => (welcome = resolve));

  function post(method, params) {
    const id = String(++sent);
    host.postMessage({ kyoube: 1, id, method, params, nonce }, "*");
    return id;
  }

  function inTime(answer) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(failure("timeout", "the host gave no answer in 30 seconds")), TIMEOUT_MS);
      answer.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  async function ask(method, params) {
    let id;
    try {
      id = post(method, params);
    } catch {
      throw failure("invalid", "params must be plain data");
    }
    return inTime(new Promise((resolve, reject) => unanswered.set(id, { resolve, reject }))).finally(() => unanswered.delete(id));
  }

  function watch(given, onChange) {
    const id = typeof given === "string" ? given.toLowerCase() : given;
    const watcher = { onChange, isKept: false };
    const forget = () => watchers.get(id)?.delete(watcher) && !watchers.get(id).size && watchers.delete(id);
    watchers.set(id, (watchers.get(id) ?? new Set()).add(watcher));
    ask("tasks.watch", { id }).then(() => (watcher.isKept = true), forget);
    return () => {
      if (forget()) ask("tasks.unwatch", { id }).catch(() => {});
    };
  }

  function deliver(task) {
    const listening = watchers.get(task.id) ?? new Set();
    for (const watcher of [...listening]) {
      try {
        if (listening.has(watcher)) watcher.onChange(structuredClone(task));
      } catch (error) {
        console.error(error);
      }
    }
  }

  /** A watcher that the host has yet to hear of belongs to the next watch. */
  function endWatch(id) {
    const next = [...(watchers.get(id) ?? [])].filter((watcher) => !watcher.isKept);
    next.length ? watchers.set(id, new Set(next)) : watchers.delete(id);
  }

  addEventListener("message", ({ source, data }) => {
    if (source !== host || data?.kyoube !== 1) return;
    if (data.event === "ready") welcome((context ??= data.context));
    else if (data.event === "task") deliver(data.task);
    else if (data.event === "unwatched") endWatch(data.taskId);
    else if (data.error) unanswered.get(data.id)?.reject(new KyoubeError(data.error.code, data.error.message));
    else unanswered.get(data.id)?.resolve(data.result);
  });

  (function greet(left) {
    if (context || !left) return;
    post("ui.toast", { __hello: true });
    setTimeout(greet, GREETING_GAP_MS, left - 1);
  })(MAX_GREETINGS);

  const absent = (feature) => () => Promise.reject(failure("disabled", `this host has no ${feature}`));

  // Plainly assigned: a fixed property would make an app's own `const kyoube` a syntax error.
  window.kyoube = Object.freeze({
    version: 1,
    Error: KyoubeError,
    get context() {
      return context;
    },
    ready: () => inTime(welcomed),
    tasks: Object.freeze({
      start: (template, options) => ask("tasks.start", { ...options, template }),
      get: (id) => ask("tasks.get", { id }),
      list: (options) => ask("tasks.list", { ...options }),
      cancel: (id) => ask("tasks.cancel", { id }),
      open: (id) => ask("tasks.open", { id }),
      watch,
    }),
    data: Object.freeze({
      query: (table, options) => ask("data.query", { ...options, table }),
      get: (table, id) => ask("data.get", { table, id }),
      count: (table, where) => ask("data.count", { table, where }),
      describe: (table) => ask("data.describe", { table }),
      insert: (table, rows) => ask("data.insert", { table, rows }),
      update: (table, target, patch) => ask("data.update", { ...target, table, patch }),
      delete: (table, target) => ask("data.delete", { ...target, table }),
    }),
    ui: Object.freeze({
      toast: (title, tone) => ask("ui.toast", { title, tone }),
      openApp: (slug) => ask("ui.openApp", { slug }),
    }),
    decide: absent("decisions"),
    decideOutcome: absent("decisions"),
    connections: Object.freeze({ call: absent("connections") }),
  });
})();
