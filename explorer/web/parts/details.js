// Renders values, nodes and edges for tables and panels.

import { fetchRecords } from "../api.js";
import { getLabelColour } from "../catalog.js";
import { createElement, renderNote } from "../dom.js";
import { GraphEdge, GraphNode, GraphPath, formatNumber } from "../values.js";
import { isSentence, renderSentence } from "./sentence.js";

const MAX_LIST_ITEMS = 100;
const MAX_INLINE_ITEM_LENGTH = 24;

export function renderLabelDot(label) {
  const element = createElement("span.dot", { title: label ?? "" });
  element.style.background = getLabelColour(label);
  return element;
}

export const renderNodeLink = (node) =>
  createElement("a.node", { href: `#explore/${node.id}` }, renderLabelDot(node.labels[0]), node.name);

export const renderArrow = (type, { forward = true, directed = true } = {}) =>
  createElement("span.arrow", {}, `${directed && !forward ? "←" : "–"} ${type} ${directed && forward ? "→" : "–"}`);

export function renderValue(value) {
  if (value === null) return createElement("span.muted", {}, "null");
  if (typeof value === "number") return createElement("span.number", { title: String(value) }, formatNumber(value));
  if (typeof value !== "object") return String(value);
  if (value instanceof GraphNode) return renderNodeLink(value);
  if (value instanceof GraphEdge) return [renderArrow(value.type), renderProperties(value.properties)];
  if (value instanceof GraphPath) {
    const renderStep = (edge, from) => edge && renderArrow(edge.type, { forward: edge.source === from.id });
    return value.nodes.map((node, index) => [renderNodeLink(node), renderStep(value.edges[index], node)]);
  }
  if (Array.isArray(value)) return renderList(value);
  return renderProperties(value);
}

function renderList(items) {
  const overflowItem =
    items.length > MAX_LIST_ITEMS && createElement("li.muted", {}, `and ${items.length - MAX_LIST_ITEMS} more`);
  const isInline = items.every((item) => typeof item !== "object" && String(item).length <= MAX_INLINE_ITEM_LENGTH);
  const listItems = items.slice(0, MAX_LIST_ITEMS).map((item) => createElement("li", {}, renderValue(item)));
  return items.length
    ? createElement(isInline ? "ul.inline" : "ul.lines", {}, listItems, overflowItem)
    : createElement("span.muted", {}, "[]");
}

export function renderProperties(map) {
  const hasMentions = isSentence(map);
  const entries = Object.entries(map).filter(([key]) => !hasMentions || !["source_span", "target_span"].includes(key));
  const renderEntry = ([key, value]) => [
    createElement("dt", {}, key),
    createElement("dd", {}, hasMentions && key === "text" ? renderSentence(map) : renderValue(value)),
  ];
  return createElement("dl", {}, entries.map(renderEntry));
}

export const renderHeading = (kind, ...title) =>
  createElement("div.heading", {}, createElement("small", {}, kind), createElement("h2", {}, title));

export const renderEvidence = (evidence) =>
  evidence.map((item) =>
    createElement(
      "blockquote",
      {},
      renderSentence(item),
      item.article != null && createElement("small", {}, `Article ${item.article}`),
    ),
  );

export async function renderNodeDetails(node, signal) {
  const statement = "MATCH (n) WHERE id(n) = $id CALL documents(n) YIELD text, source RETURN text, source LIMIT 20";
  const documents = await fetchRecords(statement, { id: node.id }, signal);
  return [
    renderHeading(node.labels.join(", ") || "Node", renderNodeLink(node)),
    renderProperties(node.properties),
    documents.length > 0 && createElement("h3", {}, "Documents"),
    documents.map(({ text, source }) => createElement("blockquote", {}, text, createElement("small", {}, source))),
  ];
}

export function renderEdgeDetails(edge, source, target) {
  const { evidence, ...otherProperties } = edge.properties;
  const hasSentences = Array.isArray(evidence) && evidence.every((item) => typeof item?.text === "string");
  return [
    renderHeading(`${edge.status} edge`, renderNodeLink(source), renderArrow(edge.type), renderNodeLink(target)),
    Object.keys(edge.properties).length
      ? renderProperties(hasSentences ? otherProperties : edge.properties)
      : renderNote("No properties."),
    hasSentences && [createElement("h3", {}, "Evidence"), renderEvidence(evidence)],
  ];
}
