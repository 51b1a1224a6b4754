// The dialogs of the pages for apps and for access. Each is read afresh, so it shows what holds now.
//
//   data-dialog="/address"   a button that opens the form at that address
//   data-arms                a checkbox that must be ticked before its form can be sent

import { senders } from "../actions.js";
import { call } from "../api.js";
import { $, on } from "../dom.js";
import { loadParts } from "../live.js";

const part = $("#asked");
const skeleton = part.firstElementChild;

on("click", "[data-dialog]", (button) => {
  part.replaceChildren(skeleton);
  part.dataset.load = button.dataset.dialog;
  part.parentElement.ariaLabel = button.ariaLabel ?? button.textContent;
  part.parentElement.showModal();
  loadParts({ again: true });
});

on("change", "[data-arms]", (box) => ($(".primary", box.form).disabled = !box.checked));

const ticked = (boxes) => Object.keys(boxes ?? {}).filter((id) => boxes[id]);

for (const method of ["POST", "PATCH"]) {
  senders.set(`[data-group][data-call^=${method}]`, ({ memberIds, agentIds, appIds, ...group }, path) =>
    call(method, path, { ...group, memberIds: ticked(memberIds), agentIds: ticked(agentIds), appIds: ticked(appIds) }),
  );
}

senders.set("[data-member]", ({ assign, agentIds, ...member }, path) =>
  call("PATCH", path, { ...member, assign: assign === "some" ? ticked(agentIds) : assign }),
);

senders.set("[data-new-agent]", async (agent, path) => ({ token: (await call("POST", path, agent)).key }));
