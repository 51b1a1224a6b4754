// The JSON API and its sockets, with the session cookie.

import { $ } from "./dom.js";

export const UNREACHABLE = "Optio does not answer. Check the connection, and try again.";

/** Resolves to the reply, or throws an error whose message is fit to show. */
export async function call(method, path, body) {
  const request = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const reply = await response.json().catch(() => null);
  if (response.status === 401 && path !== "/sign-in") throw new Error("Your session has ended. Reload the page to sign in.");
  if (!response.ok) throw new Error(reply?.error ?? `Optio answered ${response.status}.`);
  if (!reply && response.status !== 204) throw new Error(UNREACHABLE);
  return reply;
}

export const pauseAfter = (failures) => Math.min(5000, 100 * 2 ** failures);

export const get = (path, query = {}) => call("GET", `${path}?${new URLSearchParams(query)}`);

/**
 * Keeps a socket open. `path` is awaited for each connection, so that it can say where to go on.
 * `hear` gets each frame, and a function that drops the socket for a new one.
 */
export async function listen(path, hear, failures = 0) {
  function tryAgain() {
    $("#offline").hidden = failures === 0;
    setTimeout(listen, pauseAfter(failures), path, hear, failures + 1);
  }

  function replace() {
    socket.onclose = null;
    socket.close();
    tryAgain();
  }

  const socket = new WebSocket(location.origin.replace("http", "ws") + (await path()), "optio-ws-v1");
  socket.onopen = () => ($("#offline").hidden = true);
  socket.onmessage = ({ data }) => {
    failures = 0;
    hear(JSON.parse(data), replace);
  };
  // When the session has ended or the task is gone, the server's page says so.
  socket.onclose = async ({ code }) => (code === 4404 || (code === 4401 && (await isSignedOut())) ? location.reload() : tryAgain());
}

/** Signing in again ends a session too, and its new cookie comes a moment later. */
async function isSignedOut() {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  return fetch(location.href).then((response) => response.redirected, () => false);
}
