// A task's page: its socket, its tabs, and searching its log.

import { get, listen } from "./api.js";
import { $, $$, debounced, on } from "./dom.js";
import { loadParts, refreshIfSeen } from "./live.js";
import { END, Log, complain } from "./log.js";

const MAX_MATCHES = 500;
const LINES_PER_SOCKET = 2000; // a new one skips ahead, so an agent that floods its log leaves no backlog

const taskId = $("#task").dataset.id;
const api = `/api/tasks/${taskId}`;
const log = new Log(taskId);
const readMessages = () => get(`${api}/messages`).then(({ messages }) => log.showMessages(messages), () => {});

let heardOnSocket = 0;

async function socketPath() {
  heardOnSocket = 0;
  await log.catchUp().catch(() => {}); // the socket then sends everything, or fails too
  return `/ws/logs/${taskId}?after=${log.heard}`;
}

function hear(frame, reconnect) {
  if (frame.type === "task:log") {
    log.hear(frame);
    if (++heardOnSocket === LINES_PER_SOCKET) reconnect();
    return;
  }
  if (frame.trigger === "force_redo") log.open().catch(complain);
  if (frame.catchUp || frame.type.startsWith("task:message")) readMessages();
  refreshIfSeen();
}

async function start() {
  try {
    await log.open();
    listen(socketPath, hear);
  } catch {
    $("#offline").hidden = false;
    setTimeout(start, 2000);
  }
}

start();
document.addEventListener("redrawn", () => log.isFollowing && log.follow(true));
$("#follow").addEventListener("click", () => log.follow(!log.isFollowing));
$("#to-start").addEventListener("click", () => log.goTo(0).then(() => $("#conversation").scrollTo(0, 0), complain));
on("click", "#log summary", () => log.follow(false));

function showTab(chosen) {
  for (const tab of $$("[role=tab]")) {
    tab.ariaSelected = tab === chosen;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  $("#log-tools").hidden = chosen.id !== "log-tab";
  history.replaceState(null, "", chosen.id === "diff-tab" ? "#show-changes" : location.pathname);
  loadParts({ again: true });
}

on("click", "[role=tab]", showTab);
on("keydown", "[role=tab]", (tab, { key }) => {
  const beside = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[key];
  beside?.focus();
  beside?.click();
});
if (location.hash === "#show-changes" && $("#diff-tab")) showTab($("#diff-tab"));

const box = $("#log-search input");
let matches = [];
let place = 0;

async function search() {
  const text = box.value;
  const found = text ? (await get(`${api}/logs`, { search: text, before: END, limit: MAX_MATCHES })).logs : [];
  if (text !== box.value) return;
  matches = found.map((entry) => entry.seq);
  $("#matches").hidden = !text;
  await showMatch(matches.length - 1);
}

async function showMatch(wanted) {
  place = (wanted + matches.length) % matches.length;
  const total = matches.length === MAX_MATCHES ? `the last ${MAX_MATCHES}` : matches.length;
  $("#matches output").value = matches.length ? `${place + 1} of ${total}` : "No match";
  const entry = matches.length ? await log.goTo(matches[place]) : null;
  $(".match")?.classList.remove("match");
  if (!entry) return;
  entry.closest("details")?.toggleAttribute("open", true);
  entry.classList.add("match");
  entry.scrollIntoView({ block: "center" });
}

box.addEventListener("input", debounced(() => search().catch(complain), 200));
on("submit", "#log-search", (_, event) => {
  event.preventDefault();
  showMatch(place - 1).catch(complain);
});
on("click", "[data-step]", (button) => showMatch(place + Number(button.dataset.step)).catch(complain));
