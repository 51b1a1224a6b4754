// The host's end of a frame's only channel. Nothing that comes over it is trusted.

import { $, toast } from "../dom.js";
import { Allowance, Streak } from "./allowance.js";
import * as check from "./checks.js";
import { Refusal, internalError } from "./service.js";
import { Watches } from "./watches.js";

const MAX_WRONG_NONCES = 3;
const MAX_REFUSED_WINDOWS = 3;
const DATA_METHODS = ["query", "get", "count", "describe", "insert", "update", "delete"];
const WATCH_METHODS = ["tasks.watch", "tasks.unwatch"];
const TONES = ["info", "success", "warn", "error"];
const TASK_PATH = /^\/tasks\/[A-Za-z0-9-]+$/;

export class Bridge {
  #requests = new Allowance(60);
  #watchCalls = new Allowance(60); // apart, because an app is not told when one is refused
  #starts = new Allowance(5);
  #toasts = new Allowance(5);
  #opens = new Allowance(1);
  #refusals = new Streak();
  #wrongNonces = 0;
  #isStopped = false;

  /** `onStop` gets what the app did, to complete "This app … and was stopped". */
  constructor({ frame, nonce, context, service, onStop }) {
    Object.assign(this, { frame, nonce, context, service, onStop });
    this.watches = new Watches(service, (event) => this.#tell(event));
    this.methods = new Map(Object.entries(this.#methods()));
    addEventListener("message", (event) => this.#hear(event));
  }

  stop(offence) {
    if (this.#isStopped) return;
    this.#isStopped = true;
    this.watches.endAll();
    this.onStop(offence);
  }

  #methods() {
    const { service, watches } = this;
    const dataCall = (name) => [`data.${name}`, (params) => service.post(`data/${name}`, params)];
    return {
      ...Object.fromEntries(DATA_METHODS.map(dataCall)),
      "tasks.start": ({ template, rowId, inputs }) => {
        this.#spend(this.#starts, "too many task starts");
        const asked = { template: check.templateKey(template), rowId: check.rowId(rowId), inputs: check.inputs(inputs) };
        return service.start({ ...asked, version: this.context.app.version });
      },
      "tasks.get": ({ id }) => service.get(`tasks/${check.taskId(id)}`),
      "tasks.list": ({ template, rowId }) =>
        service.get("tasks", { template: template == null ? null : check.templateKey(template), rowId: check.rowId(rowId) }),
      "tasks.cancel": ({ id }) => service.post(`tasks/${check.taskId(id)}/cancel`),
      "tasks.open": ({ id }) => this.#open(check.taskId(id)),
      "tasks.watch": ({ id }) => watches.add(check.taskId(id).toLowerCase()),
      "tasks.unwatch": ({ id }) => watches.end(check.taskId(id).toLowerCase()),
      "ui.toast": ({ title, tone }) => this.#toast(title, tone),
      "ui.openApp": ({ slug }) => location.assign(`/apps/${check.slug(slug)}`),
    };
  }

  #hear({ source, data }) {
    if (this.#isStopped || !source || source !== this.frame.contentWindow) return;
    const { kyoube, id, method, params = {}, nonce } = data ?? {};
    const isRequest = kyoube === 1 && ["string", "number"].includes(typeof id) && this.methods.has(method) && check.isRecord(params);
    if (!isRequest) return;
    if (nonce !== this.nonce) {
      if (++this.#wrongNonces >= MAX_WRONG_NONCES) this.stop("sent messages that did not come from its own runtime");
    } else if (method === "ui.toast" && params.__hello === true) {
      this.#tell({ event: "ready", context: this.context });
    } else {
      this.#answer(id, method, params);
    }
  }

  async #answer(id, method, params) {
    try {
      this.#spend(WATCH_METHODS.includes(method) ? this.#watchCalls : this.#requests, "too many requests");
      this.#tell({ id, result: await this.methods.get(method)(check.plain(params)) });
    } catch (error) {
      const { code, message } = error instanceof Refusal ? error : internalError();
      this.#tell({ id, error: { code, message } });
    }
  }

  #spend(allowance, refusal) {
    if (allowance.take()) return;
    if (this.#refusals.extend() >= MAX_REFUSED_WINDOWS) this.stop("made too many requests");
    throw new Refusal("limit", refusal);
  }

  /** The frame's origin is opaque, so it cannot be named as the target. */
  #tell(message) {
    if (!this.#isStopped) this.frame.contentWindow.postMessage({ kyoube: 1, ...message }, "*");
  }

  async #open(id) {
    if (!this.#opens.take()) throw new Refusal("limit", "one task open per 10 seconds");
    const { url } = await this.service.get(`tasks/${id}`);
    if (!TASK_PATH.test(url)) throw internalError();
    if (!this.#isStopped) location.assign(url);
  }

  #toast(title, tone) {
    if (!this.#toasts.take()) return;
    toast([...String(title ?? "").slice(0, 400)].slice(0, 200).join(""), tone === "error");
    $("#toasts").lastChild.dataset.tone = TONES.includes(tone) ? tone : "info";
  }
}
