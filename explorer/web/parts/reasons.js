// Explains a predicted edge: lists its reasons in favor, and draws their paths.

import { markCurrent, createElement, renderNote } from "../dom.js";
import { Graph, toEdgeElement, toNodeElement, getNodeKey } from "./graph.js";

const COLUMN_WIDTH = 92;
const HEIGHT = 300;

/** Lays out a path in its own column. Paths share only the two endpoints, so that their edges do not cross. */
function layOutPath({ nodes, edges }, pathIndex, endpoints) {
  const side = pathIndex % 2 ? 1 : -1;
  const getKey = (id) =>
    endpoints.some((endpoint) => endpoint.id === id) ? getNodeKey(id) : `${getNodeKey(id)} in ${pathIndex}`;
  const buildNode = (node, index) => {
    const fraction = edges.length === 1 ? 0.5 : index / edges.length;
    const x = side * COLUMN_WIDTH * (0.5 + Math.floor(pathIndex / 2));
    const position = { x, y: HEIGHT * (nodes[0].id === endpoints[1].id ? 1 - fraction : fraction) };
    const element = toNodeElement(node, { position, classes: side > 0 ? "label-side" : "label-side label-left" });
    element.data.id = getKey(node.id);
    return element;
  };
  const buildEdge = (edge) => {
    const element = toEdgeElement(edge);
    Object.assign(element.data, {
      id: `${edge.key} in ${pathIndex}`,
      source: getKey(edge.source),
      target: getKey(edge.target),
    });
    return element;
  };
  return [...nodes.map(buildNode), ...edges.map(buildEdge)];
}

/** Returns the panel's content, and a function `draw` to call once the content is attached. */
export function explainPrediction({ edge, source, target, relation }) {
  const [endpoints, reasons] = [[source, target], edge.properties.because];
  const paths = reasons.map((text) => edge.properties.reasons.find((reason) => reason.text === text).path);

  const elementsByPath = new Map(
    paths.filter(Boolean).map((path, pathIndex) => [path, layOutPath(path, pathIndex, endpoints)]),
  );
  const endpointElements = endpoints.map((endpoint, index) =>
    toNodeElement(endpoint, { position: { x: 0, y: index * HEIGHT }, classes: index ? "" : "label-top" }),
  );
  const graph = new Graph();

  function toggleHighlight(button, path) {
    const currentButton = button.ariaCurrent ? null : button;
    markCurrent(list, currentButton);
    graph.highlightElements(currentButton && elementsByPath.get(path).map((element) => element.data.id));
  }
  const renderReason = (reason, index) => {
    const onclick = (event) => toggleHighlight(event.currentTarget, paths[index]);
    return createElement(
      "li",
      {},
      paths[index] ? createElement("button", { onclick }, reason) : createElement("span", {}, reason),
    );
  };
  const list = createElement("ol.reasons", {}, reasons.map(renderReason));
  return {
    content: [
      createElement("h3", {}, "Because"),
      graph.element,
      reasons.length ? list : renderNote("No one reason stands out."),
    ],
    draw: () =>
      graph.draw(
        [...endpointElements, toEdgeElement(edge, relation.directed), ...[...elementsByPath.values()].flat()],
        { name: "preset" },
      ),
  };
}
