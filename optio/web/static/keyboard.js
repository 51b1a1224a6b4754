// Single keys act on the element whose `data-key` they are. J and K walk the rows.

import { $, $$ } from "./dom.js";

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form?.requestSubmit();
  if ($("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (isTyping) return key === "Escape" && target.blur();
  const row = target.closest(".row");
  const element = key === "x" ? row && $("[type=checkbox]", row) : $(`[data-key="${CSS.escape(key)}"]`);
  if (key === "j" || key === "k") {
    const links = $$(".row a.subject");
    links[links.indexOf(row && $("a.subject", row)) + (key === "j" || !row ? 1 : -1)]?.focus();
  } else if (element) {
    event.preventDefault();
    element.matches("a, button, [type=checkbox]") ? element.click() : element.focus();
  }
});
