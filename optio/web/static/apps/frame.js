// An app's page: mounts its published source in a sandboxed frame.

import { UNREACHABLE } from "../api.js";
import { $, make } from "../dom.js";
import { Bridge } from "./bridge.js";
import { Refusal, Service, randomHex } from "./service.js";

const POLICY =
  "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; " +
  "font-src data:; connect-src 'none'; form-action 'none'; base-uri 'none'";
// Only HTML's own whitespace: any other character would begin the body, where a policy is ignored.
const DOCTYPE = /^\uFEFF?([\t\n\f\r ]*<!doctype[^>]*>)?/i;

const stage = $("#stage");

function prepared(source, nonce, sdk) {
  const [opening, doctype = ""] = source.match(DOCTYPE);
  return [
    doctype,
    `<meta http-equiv="Content-Security-Policy" content="${POLICY}">`,
    `<script>window.__kyoubeNonce = "${nonce}"; document.currentScript.remove();</script>`,
    `<script>${sdk}</script>`,
    source.slice(opening.length),
  ].join("");
}

function giveNotice(text) {
  $("iframe", stage)?.remove();
  $("#stopped p").textContent = `${text} Reload the page to start it again.`;
  $("#stopped").hidden = false;
}

async function readSdk() {
  const response = await fetch(new URL("sdk.js", import.meta.url));
  if (!response.ok) throw new Error(UNREACHABLE);
  return response.text();
}

async function mount() {
  const service = new Service(stage.dataset.slug, stage.dataset.company);
  const [{ context, source }, sdk] = await Promise.all([service.get("runtime"), readSdk()]);
  const nonce = randomHex();
  const frame = make("iframe");
  frame.setAttribute("sandbox", "allow-scripts allow-forms allow-modals");
  Object.assign(frame, { title: context.app.name, srcdoc: prepared(source, nonce, sdk) });
  const bridge = new Bridge({ frame, nonce, context, service, onStop: (offence) => giveNotice(`This app ${offence} and was stopped.`) });

  let loads = 0;
  frame.addEventListener("load", () => ++loads > 1 && bridge.stop("navigated away"));
  // An app that leaves before it has loaded causes only one load, but this page's policy sees it go.
  document.addEventListener("securitypolicyviolation", (event) => event.effectiveDirective === "frame-src" && bridge.stop("navigated away"));
  stage.append(frame);
}

mount().catch((error) => giveNotice(error instanceof Refusal ? `This app could not be opened (${error.message}).` : "Optio does not answer."));
