// Draws nodes and edges with Cytoscape.js. Proposed edges are dashed or dotted, and stored ones solid.

import { getLabelColour } from "../catalog.js";
import { createElement, getThemeValue } from "../dom.js";
import { GraphNode, formatProbability } from "../values.js";
import cytoscape from "../vendor/cytoscape.esm.min.mjs";

const PADDING = 12;
const MAX_ZOOM = 1.25;

function buildStylesheet() {
  const textStyle = {
    "font-family": getThemeValue("font"),
    "text-outline-color": getThemeValue("panel"),
    "text-outline-width": 2,
  };
  const getLineStyle = (name) => ({ "line-color": getThemeValue(name), "target-arrow-color": getThemeValue(name) });
  const getProposalStyle = (name, style) => ({
    ...getLineStyle(name),
    "line-style": style,
    color: getThemeValue(name),
    width: 2.2,
  });
  const rules = {
    node: {
      ...textStyle,
      label: "data(name)",
      color: getThemeValue("text"),
      "background-color": "data(colour)",
      "font-size": 12,
      "text-valign": "bottom",
      "text-margin-y": 4,
      "text-wrap": "ellipsis",
      "text-max-width": 120,
      width: 22,
      height: 22,
    },
    "node.main": {
      width: 36,
      height: 36,
      "font-size": 14,
      "font-weight": 600,
      "text-max-width": 170,
      "text-background-color": getThemeValue("panel"),
      "text-background-opacity": 1,
    },
    "node.label-top": { "text-valign": "top", "text-margin-y": -4 },
    "node.label-side": {
      "text-valign": "center",
      "text-halign": "right",
      "text-margin-x": 4,
      "text-margin-y": 0,
      "text-wrap": "wrap",
      "text-max-width": 66,
    },
    "node.label-left": { "text-halign": "left", "text-margin-x": -4 },
    edge: {
      ...textStyle,
      ...getLineStyle("edge"),
      label: "data(name)",
      color: getThemeValue("muted"),
      "font-size": 10,
      "text-rotation": "autorotate",
      "text-outline-width": 3,
      "curve-style": "bezier",
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.8,
      width: 1.4,
    },
    "edge.predicted": getProposalStyle("predicted", "dashed"),
    "edge.mined": getProposalStyle("mined", "dotted"),
    "edge.accepted": getLineStyle("mined"),
    "edge.undirected": { "target-arrow-shape": "none" },
    "node:selected": {
      "outline-width": 3,
      "outline-offset": 2,
      "outline-color": "data(colour)",
      "outline-opacity": 0.4,
    },
    "edge:selected": { width: 3.5, "font-size": 12, "font-weight": 600 },
    ".faded": { opacity: 0.15 },
  };
  return Object.entries(rules).map(([selector, style]) => ({ selector, style }));
}

export const getNodeKey = (id) => `node ${id}`;

export const toNodeElement = (node, overrides = {}) => ({
  data: { id: getNodeKey(node.id), name: node.name, colour: getLabelColour(node.labels[0]) },
  scratch: { value: node },
  ...overrides,
});

export const toEdgeElement = (edge, directed = true) => ({
  data: {
    id: edge.key,
    name: edge.id === null ? `${edge.type} ${formatProbability(edge.properties.probability)}` : edge.type,
    source: getNodeKey(edge.source),
    target: getNodeKey(edge.target),
  },
  scratch: { value: edge },
  classes: [edge.status, directed ? "" : "undirected"].join(" "),
});

/** Cytoscape.js destroys an instance whose container is detached, so create a new `Graph` after each detach. */
export class Graph {
  element = createElement("div.graph");
  #cy;
  #onSelect;

  /** `onSelect` receives the clicked value, followed by the endpoints of an edge. A double click opens a node. */
  constructor(onSelect) {
    this.#onSelect = onSelect;
  }

  /** `this.element` must be visible. Elements are deduplicated by id, keeping the first. */
  draw(elements, layout) {
    this.#cy ??= this.#createInstance();
    const groupsById = Map.groupBy(elements, (element) => element.data.id).values();
    this.#cy.elements().remove();
    this.#cy.add([...groupsById].map(([first]) => first));
    this.#cy.layout({ animate: false, fit: false, ...layout }).run();
    this.#fitViewport();
  }

  select(key) {
    this.#cy.elements().unselect();
    this.#cy.getElementById(key).select();
  }

  /** Fades all elements except those in `keys`. If `keys` is null, none is faded. */
  highlightElements(keys) {
    this.#cy.elements().forEach((element) => element.toggleClass("faded", !!keys && !keys.includes(element.id())));
  }

  destroy() {
    this.#cy?.destroy();
  }

  #createInstance() {
    const cy = cytoscape({ container: this.element, style: buildStylesheet(), boxSelectionEnabled: false });
    const withEndpoints = (target) => [target, ...(target.isEdge() ? [target.source(), target.target()] : [])];
    cy.on("tap", "*", ({ target }) =>
      this.#onSelect?.(...withEndpoints(target).map((element) => element.scratch("value"))),
    );
    cy.on("dbltap", "node", ({ target }) => {
      if (target.scratch("value") instanceof GraphNode) location.hash = `explore/${target.scratch("value").id}`;
    });
    cy.on("mouseover mouseout", "*", (event) => this.element.classList.toggle("hovering", event.type === "mouseover"));
    cy.on("resize", () => this.#fitViewport());
    return cy;
  }

  #fitViewport() {
    this.#cy.fit(PADDING);
    this.#cy.zoom(Math.min(this.#cy.zoom(), MAX_ZOOM)).center();
  }
}

export const FORCE_LAYOUT = {
  name: "cose",
  idealEdgeLength: 100,
  nodeRepulsion: 20_000,
  nodeDimensionsIncludeLabels: true,
};

export const renderLegend = () =>
  createElement(
    "div.legend",
    {},
    ["curated", "accepted", "predicted", "mined"].map((status) => createElement(`span.${status}`, {}, status)),
  );
