// Elements are built from text, never from markup, so nothing that an agent wrote can become HTML.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

/** Takes a tag with its classes, such as `div.said`, and children that are nodes or text. */
export function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  element.append(...children.filter(Boolean));
  return element;
}

/** Listens on the document, so that it also serves elements that arrive later. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

export function debounced(work, ms) {
  let timer;
  return (...given) => {
    clearTimeout(timer);
    timer = setTimeout(work, ms, ...given);
  };
}

/** Gives a function that takes promises, and passes on the result of none but the last. */
export function latestOnly(use) {
  let latest;
  return async (promise) => {
    latest = promise;
    const result = await promise;
    if (promise === latest) use(result);
  };
}

export function toast(text, isBad = false) {
  const note = make(isBad ? "p.bad" : "p", text);
  $("#toasts").append(note);
  setTimeout(() => note.remove(), isBad ? 9000 : 3500);
}

/** Shows a dialog, and resolves to the value of the button that closed it. */
function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export function confirmed(question, action) {
  $("#question").textContent = question;
  $("#confirm .primary").textContent = action;
  return ask($("#confirm"));
}

/** Shows values that cannot be read again, each under its name. */
export function reveal(values) {
  const fields = Object.entries(values).filter(([, value]) => value).map(([name, value]) => {
    const input = Object.assign(make("input.mono"), { value, readOnly: true, onfocus: () => input.select() });
    return make("label.field", make("span", name), input);
  });
  $("#reveal .stack").replaceChildren(...fields);
  return ask($("#reveal"));
}
