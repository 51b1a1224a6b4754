// Draws log entries and people's messages as a conversation.

import { $, make } from "./dom.js";

const isScript = $("#task").dataset.agent === "command";

/** Of Markdown, only code, bold text and headings. The rest reads well as it is. */
function prose(text) {
  return text.split(/^```.*\n([^]*?)\n?^```$\n?/m).flatMap((block, index) => {
    if (index % 2) return make("pre", block);
    return block.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,4} .+$)/m).map((piece, place) => {
      if (place % 2 === 0) return piece;
      return piece[0] === "`" ? make("code", piece.slice(1, -1)) : make("b", piece.replace(/^#+ |\*\*/g, ""));
    });
  });
}

function toolInput(input) {
  if (typeof input !== "object" || !input) return String(input ?? "");
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.entries(input).map(([name, value]) => `${name}: ${shown(value)}`).join("\n");
}

function folded(kind, name, subject, body) {
  return make(`details.${kind}`, make("summary", make("b", name), make("span.clip", subject)), body);
}

function drawn({ logType, content, metadata }) {
  switch (logType) {
    case "tool_use": {
      const name = metadata?.toolName ?? "Tool";
      const input = toolInput(metadata?.toolInput);
      return folded("tool", name, content.replace(`${name}: `, ""), input && make("pre", input));
    }
    case "tool_result":
      return folded("tool", "Output", content, output(content));
    case "thinking":
      return folded("thought", "Thinking", content.slice(0, 200), make("div.text", content));
    case "text":
      return isScript ? make("div.line", content) : make("div.prose.text", ...prose(content));
    default:
      return make(logType === "error" ? "div.fault.text" : "div.aside.text", content);
  }
}

const output = (content) => make("pre.output", content || "No output");

/** A tool's result goes inside its call, if that is among the entries or in `before`. */
export function draw(entries, before) {
  const batch = document.createDocumentFragment();
  for (const entry of entries) {
    const callId = entry.metadata?.toolUseId;
    const awaiting = entry.logType === "tool_result" && callId && `[data-call-id="${CSS.escape(callId)}"]`;
    const toolCall = awaiting && ($(awaiting, batch) ?? (before && $(awaiting, before)));
    const element = toolCall ? output(entry.content) : drawn(entry);
    Object.assign(element.dataset, { seq: entry.seq, at: entry.timestamp });
    if (entry.logType === "tool_use" && callId) element.dataset.callId = callId;
    if (entry.logType === "tool_result") {
      (toolCall || element).classList.add(entry.metadata?.isError ? "bad" : "good");
      if (toolCall) delete toolCall.dataset.callId;
    }
    (toolCall || batch).append(element);
  }
  return batch;
}

export function drawMessage({ id, user, content, createdAt, deliveredAt }) {
  const status = !deliveredAt && make("span.muted", " · not yet read");
  const element = make("div.said", make("b", user?.displayName ?? "Someone"), status, make("div.text", content));
  Object.assign(element.dataset, { message: id, at: createdAt });
  return element;
}
