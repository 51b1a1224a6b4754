// How often a frame may ask, and how long it may keep asking too often.

const WINDOW_MS = 10_000;

export class Allowance {
  #times = [];

  constructor(most) {
    this.most = most;
  }

  /** Uses up one place in the last ten seconds, if there is one. */
  take() {
    const now = performance.now();
    this.#times = this.#times.filter((time) => now - time < WINDOW_MS);
    return this.#times.length < this.most && this.#times.push(now) > 0;
  }
}

export class Streak {
  #began = -Infinity;
  #length = 0;

  /** Notes a refusal, and returns how many ten-second windows in a row have had one. */
  extend() {
    const now = performance.now();
    if (now - this.#began >= (this.#length + 1) * WINDOW_MS) this.#began = now;
    return (this.#length = Math.floor((now - this.#began) / WINDOW_MS) + 1);
  }
}
