// A frame's watches, over one stream of server-sent events that is opened again whenever one is added.

import { pauseAfter } from "../api.js";
import { Refusal } from "./service.js";

const MAX_WATCHED = 10;
const LIFE_MS = 30 * 60_000;
const SILENCE_MS = 60_000; // the server sends something every 20 seconds
const UNREADABLE = ["not_found", "forbidden", "disabled"];

export class Watches {
  #kept = new Map();
  #stream = null;
  #next = null;

  /** `tell` gets the events that are meant for the frame. */
  constructor(service, tell) {
    this.service = service;
    this.tell = tell;
  }

  add(id) {
    if (!this.#kept.has(id) && this.#kept.size >= MAX_WATCHED) throw new Refusal("limit", `at most ${MAX_WATCHED} watched tasks at once`);
    clearTimeout(this.#kept.get(id)?.expiry);
    this.#kept.set(id, { delivered: null, expiry: setTimeout(() => this.end(id), LIFE_MS) });
    this.#connectIn(0, 0);
  }

  end(id) {
    clearTimeout(this.#kept.get(id)?.expiry);
    if (this.#kept.delete(id)) this.tell({ event: "unwatched", taskId: id });
    if (!this.#kept.size) this.#disconnect();
  }

  endAll() {
    for (const id of this.#kept.keys()) this.end(id);
  }

  #disconnect() {
    this.#stream?.abort();
    clearTimeout(this.#next);
  }

  #connectIn(ms, failures) {
    this.#disconnect();
    this.#next = setTimeout(() => this.#follow(failures), ms);
  }

  async #follow(failures) {
    this.#stream = new AbortController();
    const { signal } = this.#stream;
    const expectMore = () => {
      clearTimeout(this.#next);
      this.#next = setTimeout(() => this.#connectIn(0, 0), SILENCE_MS);
    };
    try {
      expectMore();
      const response = await this.service.open("watch", { id: [...this.#kept.keys()].join() }, signal);
      for await (const event of eventsOf(response)) {
        if (signal.aborted) return;
        expectMore();
        if (event.data) failures = 0;
        if (event.name === "gone") this.end(event.data.id);
        else if (event.data) this.#deliver(event.data);
      }
    } catch (error) {
      if (!signal.aborted && UNREADABLE.includes(error.code)) this.endAll();
    }
    if (!signal.aborted) this.#connectIn(pauseAfter(failures), failures + 1);
  }

  #deliver(task) {
    const watch = this.#kept.get(task.id);
    const standing = JSON.stringify([task.status, task.updatedAt, task.result]);
    if (!watch || watch.delivered === standing) return;
    watch.delivered = standing;
    this.tell({ event: "task", task });
    if (["done", "cancelled"].includes(task.status)) this.end(task.id);
  }
}

/** Not `EventSource`, which hides why a connection was refused. */
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const field = (name) => block.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      yield { name: field("event"), data: JSON.parse(field("data") ?? "null") };
    }
  }
}
