// A window on a log of any length. Pages are fetched as the reader nears either edge, and dropped at the other.

import { get } from "./api.js";
import { $, $$, toast } from "./dom.js";
import { draw, drawMessage } from "./entries.js";

const PAGE = 200;
const MAX_SHOWN = 800;
const NEAR_PX = 1200;
export const END = 10 ** 12; // past the number of any entry

export class Log {
  #pane = $("#conversation");
  #list = $("#log");
  #path;
  #first = 0; // the numbers of the entries at the window's edges
  #last = 0;
  #hasStart = false;
  #hasEnd = false;
  #arrived = [];
  #messages = [];
  #work = Promise.resolve();
  #isPaging = false;
  #scrolledTo = 0;
  isFollowing = true;
  /** The highest number that has been seen, from which a new socket goes on. */
  heard = 0;

  constructor(taskId) {
    this.#path = `/api/tasks/${taskId}/logs`;
    this.#pane.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    new ResizeObserver(() => this.#stayAtEnd()).observe(this.#pane);
  }

  /** Shows the end. Rejects if it cannot be read. */
  open() {
    return this.#inTurn(async () => {
      await this.#showEnd();
      this.follow(true);
    });
  }

  /** If it is more than a page behind, it jumps. What lies between is fetched when the reader scrolls there. */
  async catchUp() {
    const [latest] = await this.#read({ before: END, limit: 1 });
    if (latest?.seq > this.heard + PAGE) this.hear(latest);
  }

  /** Shows the entries around that one, and resolves to its element. */
  goTo(seq) {
    return this.#inTurn(async () => {
      this.follow(false);
      if (seq < this.#first || seq > this.#last) {
        const [earlier, later] = await Promise.all([this.#read({ before: seq }), this.#read({ after: Math.max(0, seq - 1) })]);
        this.#show([...earlier, ...later], earlier.length < PAGE, later.length < PAGE);
      }
      return $(`[data-seq="${seq}"]`, this.#list);
    });
  }

  follow(isOn) {
    this.isFollowing = isOn;
    $("#follow").ariaPressed = isOn;
    if (isOn && !this.#hasEnd) this.open().catch(complain);
    this.#stayAtEnd();
  }

  hear(entry) {
    this.heard = Math.max(this.heard, entry.seq);
    if (this.#arrived.push(entry) === 1) requestAnimationFrame(() => this.#inTurn(() => this.#takeArrived()).catch(complain));
    // A hidden tab draws no frames, so what it hears piles up.
    if (this.#arrived.length > 4 * MAX_SHOWN) this.#arrived.splice(0, 2 * MAX_SHOWN);
  }

  showMessages(messages) {
    this.#messages = messages;
    this.#settle();
  }

  /** One change of the window at a time. */
  #inTurn(change) {
    const done = this.#work.then(change);
    this.#work = done.catch(() => {});
    return done;
  }

  async #read(query) {
    return (await get(this.#path, { limit: PAGE, ...query })).logs;
  }

  async #showEnd() {
    const entries = await this.#read({ before: END });
    this.#show(entries, entries.length < PAGE, true);
  }

  #show(entries, hasStart, hasEnd) {
    this.#list.replaceChildren(draw(entries));
    [this.#first, this.#last] = [entries[0]?.seq ?? 0, entries.at(-1)?.seq ?? 0];
    [this.#hasStart, this.#hasEnd] = [hasStart, hasEnd];
    this.heard = Math.max(this.heard, this.#last);
    this.#settle();
  }

  async #takeArrived() {
    const entries = this.#arrived.splice(0).filter((entry) => entry.seq > this.#last);
    if (!entries.length || !this.#hasEnd) return;
    const isNext = entries.at(-1).seq === this.#last + entries.length;
    const fits = isNext && entries.length + (this.isFollowing ? 0 : this.#list.childElementCount) <= MAX_SHOWN;
    if (fits) this.#append(entries);
    else if (!this.isFollowing) this.#fallBehind();
    else await this.#showEnd().catch(() => this.#fallBehind()); // the page's next redraw follows again
  }

  #fallBehind() {
    this.#hasEnd = false;
    this.#settle();
  }

  #append(entries) {
    this.#keepingPlace(() => {
      this.#list.append(draw(entries, this.#list));
      this.#first ||= entries[0].seq;
      this.#last = entries.at(-1)?.seq ?? this.#last;
      if (this.#trim("firstElementChild")) [this.#first, this.#hasStart] = [this.#numbers()[0], false];
    });
  }

  #prepend(entries) {
    this.#keepingPlace(() => {
      this.#list.prepend(draw(entries));
      [this.#first, this.#hasStart] = [entries[0]?.seq ?? this.#first, entries.length < PAGE];
      if (this.#trim("lastElementChild")) [this.#last, this.#hasEnd] = [this.#numbers().at(-1), false];
    });
  }

  #trim(edge) {
    const surplus = this.#list.childElementCount - MAX_SHOWN;
    for (let count = 0; count < surplus; count++) this.#list[edge].remove();
    return surplus > 0;
  }

  #numbers() {
    return $$("[data-seq]", this.#list).map((entry) => Number(entry.dataset.seq)).sort((a, b) => a - b);
  }

  /** Not every browser anchors its scrolling, so it is done here for all. */
  #keepingPlace(change) {
    const top = this.#pane.getBoundingClientRect().top;
    const isInView = (entry) => entry.dataset.seq && entry.getBoundingClientRect().bottom > top;
    const anchor = !this.isFollowing && [...this.#list.children].find(isInView);
    const place = anchor && anchor.getBoundingClientRect().top;
    change();
    this.#settle();
    if (anchor?.isConnected) this.#scrollTo(this.#pane.scrollTop + anchor.getBoundingClientRect().top - place);
  }

  #settle() {
    $("#log-start").hidden = !this.#hasStart;
    $("#log-end").hidden = !this.#hasEnd;
    for (const message of $$("[data-message]", this.#list)) message.remove();
    for (const message of this.#messages) {
      const after = [...this.#list.children].find((entry) => entry.dataset.at > message.createdAt);
      const isInWindow = after ? this.#hasStart || after.previousSibling : this.#hasEnd;
      if (isInWindow) this.#list.insertBefore(drawMessage(message), after ?? null);
    }
    this.#stayAtEnd();
  }

  #stayAtEnd() {
    if (this.isFollowing) this.#scrollTo(this.#pane.scrollHeight);
  }

  #scrollTo(top) {
    this.#pane.scrollTop = top;
    this.#scrolledTo = this.#pane.scrollTop;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#pane;
    const below = scrollHeight - scrollTop - clientHeight;
    if (scrollTop < this.#scrolledTo && below > 4) this.follow(false);
    else if (scrollTop > this.#scrolledTo && below <= 4 && this.#hasEnd) this.follow(true);
    this.#scrolledTo = scrollTop;
    if (this.#isPaging || this.isFollowing) return;
    if (scrollTop < NEAR_PX && !this.#hasStart) this.#page(() => this.#pageBack());
    else if (below < NEAR_PX && !this.#hasEnd) this.#page(() => this.#pageOn());
  }

  async #page(fetchMore) {
    this.#isPaging = true;
    const succeeded = await this.#inTurn(fetchMore).then(() => true, complain);
    this.#isPaging = false;
    if (succeeded) this.#scrolled();
  }

  async #pageBack() {
    this.#prepend(await this.#read({ before: this.#first }));
  }

  async #pageOn() {
    const entries = await this.#read({ after: this.#last });
    this.#hasEnd = entries.length < PAGE;
    this.#append(entries);
  }
}

export function complain(error) {
  toast(error.message, true);
}
