// The query editor, with its result as a table or a graph.

import { createSignalFactory, fetchRecords, runQuery } from "../api.js";
import { loadSchema } from "../catalog.js";
import { markCurrent, createElement, setChildren, renderNote } from "../dom.js";
import { renderEdgeDetails, renderNodeDetails } from "../parts/details.js";
import { createQueryEditor } from "../parts/editor.js";
import { Graph, FORCE_LAYOUT, toEdgeElement, renderLegend, toNodeElement } from "../parts/graph.js";
import { renderTable } from "../parts/table.js";
import { GraphEdge, GraphNode, collectEntities } from "../values.js";

const MAX_ROWS = 1000;
const MAX_DRAWN_ENTITIES = 400;
const DEFAULT_QUERY = "MATCH (a)-[e]->(b)\nRETURN a, e, b LIMIT 25";

export function createQueryView() {
  const [nextRunSignal, nextDetailSignal] = [createSignalFactory(), createSignalFactory()];
  const editor = createQueryEditor(executeQuery);
  const status = createElement("span.status", { role: "status" });
  const output = createElement("div.output");
  const inspector = createElement("aside.inspector");
  const [tableButton, graphButton] = ["Table", "Graph"].map((title) =>
    createElement("button", { onclick: () => showResult(title) }, title),
  );
  const modeToggle = createElement("div.mode-toggle", { hidden: true }, tableButton, graphButton);
  const runButton = createElement(
    "button.primary",
    { onclick: executeQuery },
    "Run",
    createElement("kbd", {}, "Ctrl ↵"),
  );
  const notices = createElement("div.notices");
  const toolbar = createElement("div.toolbar", {}, runButton, status, modeToggle);
  const element = createElement("section.query", {}, editor.element, toolbar, notices, output);
  let [result, graph, mode] = [null, null, "Table"];

  async function executeQuery() {
    const signal = nextRunSignal();
    sessionStorage.setItem("query", editor.getText());
    [status, notices, output].forEach((container) => setChildren(container));
    modeToggle.hidden = true;
    try {
      result = await runQuery(editor.getText(), {}, { limit: MAX_ROWS, signal });
    } catch (error) {
      if (!signal.aborted) setChildren(output, createElement("pre.error", {}, error.message));
      return;
    }
    const duration = result.seconds < 1 ? `${(1000 * result.seconds).toFixed(1)} ms` : `${result.seconds.toFixed(1)} s`;
    setChildren(
      status,
      `${result.summaries.join("; ") || "Nothing to run"} in ${duration}`,
      result.truncated && ". There are more rows",
    );
    setChildren(
      notices,
      result.notices.map((notice) => renderNote(notice)),
    );
    modeToggle.hidden = collectEntities(result.rows).length === 0;
    await showResult(mode);
  }

  async function showResult(newMode) {
    const signal = nextDetailSignal();
    mode = newMode;
    markCurrent(modeToggle, mode === "Graph" ? graphButton : tableButton);
    if (mode === "Graph" && !modeToggle.hidden) await drawResult(signal);
    else setChildren(output, result.columns.length > 0 && renderTable(result));
  }

  async function drawResult(signal) {
    const entitiesByKey = new Map(collectEntities(result.rows).map((entity) => [entity.key ?? entity.id, entity]));
    const entities = [...entitiesByKey.values()].slice(0, MAX_DRAWN_ENTITIES);
    const edges = entities.filter((entity) => entity instanceof GraphEdge);
    const returnedNodes = entities.filter((entity) => entity instanceof GraphNode);
    // A result may contain an edge without its endpoints, which may also have been deleted since.
    const ids = edges.flatMap((edge) => [edge.source, edge.target]);
    const endpoints = await fetchRecords("MATCH (n) WHERE id(n) IN $ids RETURN n", { ids }, signal);
    const nodes = new Map([...endpoints.map((row) => row.n), ...returnedNodes].map((node) => [node.id, node]));
    const drawableEdges = edges.filter((edge) => nodes.has(edge.source) && nodes.has(edge.target));
    const truncationNote =
      entitiesByKey.size > MAX_DRAWN_ENTITIES &&
      renderNote(`Only the first ${MAX_DRAWN_ENTITIES} nodes and edges are drawn.`);
    setChildren(inspector, truncationNote, renderNote("Click a node or an edge to see its properties."));
    graph?.destroy();
    graph = new Graph(showDetails);
    setChildren(output, createElement("div.graph-panel", {}, graph.element, renderLegend()), inspector);
    graph.draw(
      [...[...nodes.values()].map((node) => toNodeElement(node)), ...drawableEdges.map((edge) => toEdgeElement(edge))],
      FORCE_LAYOUT,
    );
  }

  async function showDetails(value, ...endpoints) {
    const signal = nextDetailSignal();
    setChildren(
      inspector,
      value instanceof GraphEdge ? renderEdgeDetails(value, ...endpoints) : await renderNodeDetails(value, signal),
    );
  }

  editor.setText(sessionStorage.getItem("query") ?? DEFAULT_QUERY);
  // Loading the schema assigns each label the same colour as in the other views.
  return { element, show: () => loadSchema() };
}
