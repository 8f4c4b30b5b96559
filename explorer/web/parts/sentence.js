// Renders a sentence with its two mentions highlighted.

import { createElement } from "../dom.js";

export const isSentence = (value) => typeof value?.text === "string" && Array.isArray(value.source_span);

export function renderSentence({ text, source_span, target_span }) {
  // Spans are in code points, but JavaScript strings are indexed by UTF-16 code units.
  const characters = [...text];
  const slice = (start, end) => characters.slice(start, end).join("");
  const mentions = Object.entries({ source: source_span, target: target_span }).filter(([, span]) =>
    Array.isArray(span),
  );
  const segments = [];
  let offset = 0;
  for (const [role, [start, end]] of mentions.sort((a, b) => a[1][0] - b[1][0])) {
    segments.push(slice(offset, start), createElement(`mark.${role}`, {}, slice(Math.max(start, offset), end)));
    offset = Math.max(offset, end);
  }
  return createElement("span.sentence", {}, segments, slice(offset));
}
