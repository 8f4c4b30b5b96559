// DOM helpers that all views use. Strings become text nodes, so stored text is never parsed as HTML.

import { formatProbability } from "./values.js";

/** Example: `createElement("li.item", {onclick}, "text", child)`. Children are handled as in `setChildren`. */
export function createElement(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return setChildren(element, children);
}

/** Replaces the element's children. Nested arrays are flattened, and null, undefined and false are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Sets `aria-current` on `currentButton`, and clears it on the other buttons in `container`. */
export function markCurrent(container, currentButton) {
  for (const button of container.querySelectorAll("button")) {
    button.ariaCurrent = button === currentButton ? "true" : null;
  }
}

/** Replaces the options. The selection is preserved if its text is in `texts`. */
export function setOptions(select, texts) {
  const selectedText = select.selectedOptions[0]?.text;
  setChildren(
    select,
    texts.map((text) => createElement("option", { selected: text === selectedText }, text)),
  );
}

export const renderNote = (...children) => createElement("p.note", {}, children);

export const getThemeValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Renders a probability as a bar and a number. */
export const renderProbability = (value) =>
  createElement(
    "span.probability",
    { title: String(value) },
    createElement("meter", { value }),
    createElement("span", {}, formatProbability(value)),
  );
