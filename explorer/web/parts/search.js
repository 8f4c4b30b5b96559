// Finds nodes by a substring of their name, or by a prefix of their id.

import { createSignalFactory, fetchRecords } from "../api.js";
import { createElement, setChildren, renderNote } from "../dom.js";
import { renderLabelDot } from "./details.js";

const DEBOUNCE_MS = 120;

const SEARCH_QUERY = `
  MATCH (node)
  WITH node, toLower(toStringOrNull(node.name)) AS name, toLower(toStringOrNull(node.id)) AS id
  WHERE name CONTAINS $text OR id STARTS WITH $text
  RETURN node
  ORDER BY CASE WHEN $text IN [name, id] THEN 0 WHEN name STARTS WITH $text THEN 1 ELSE 2 END, size(name), name
  LIMIT 20`;

export const renderNodeList = (nodes) =>
  createElement(
    "div.list",
    {},
    nodes.map((node) =>
      createElement(
        "a",
        { href: `#explore/${node.id}` },
        renderLabelDot(node.labels[0]),
        createElement("span.name", {}, node.name),
        createElement("small", {}, node.labels[0]),
      ),
    ),
  );

export function createSearchBox() {
  const nextSignal = createSignalFactory();
  const input = createElement("input", { type: "search", placeholder: "Search by name or id", ariaLabel: "Search" });
  const results = createElement("div.results", { hidden: true, onclick: closeResults });
  let debounceTimer;

  function closeResults() {
    clearTimeout(debounceTimer);
    nextSignal();
    input.value = "";
    results.hidden = true;
  }

  async function runSearch() {
    clearTimeout(debounceTimer);
    const [text, signal] = [input.value.trim().toLowerCase(), nextSignal()];
    const nodes = text ? (await fetchRecords(SEARCH_QUERY, { text }, signal)).map((row) => row.node) : [];
    setChildren(
      results,
      nodes.length ? renderNodeList(nodes) : renderNote("No node has that in its name or id."),
    ).hidden = !text;
  }

  async function onkeydown(event) {
    const links = [...results.querySelectorAll("a")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      (links[links.indexOf(event.target) + step] ?? input).focus();
    } else if (event.key === "Escape") {
      closeResults();
    } else if (event.key === "Enter" && event.target === input) {
      await runSearch();
      results.querySelector("a")?.click();
    }
  }

  input.oninput = () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(runSearch, DEBOUNCE_MS);
  };
  return createElement("search", { onkeydown }, input, results);
}
