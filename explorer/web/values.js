// Decodes and formats the values of the query language.

export class GraphNode {
  constructor({ id, labels, properties }) {
    Object.assign(this, { id, labels, properties: decodeValue(properties) });
  }

  /** The display name, identical to the one in a prediction's `because`. */
  get name() {
    const isName = (name) => Number.isInteger(name) || typeof name === "bigint" || (typeof name === "string" && name);
    return String([this.properties.name, this.properties.id].find(isName) ?? `node ${this.id}`);
  }
}

export class GraphEdge {
  constructor({ id, type, source, target, properties }) {
    Object.assign(this, { id, type, source, target, properties: decodeValue(properties) });
  }

  /** "predicted" or "mined" for a proposal, "accepted" for one that was stored, and otherwise "curated". */
  get status() {
    if (this.id === null) return "evidence" in this.properties ? "mined" : "predicted";
    return ["mined", "predicted"].includes(this.properties.origin) ? "accepted" : "curated";
  }

  get key() {
    return `edge ${this.id ?? [this.status, this.source, this.type, this.target]}`;
  }
}

export class GraphPath {
  constructor({ nodes, edges }) {
    Object.assign(this, { nodes: decodeValue(nodes), edges: decodeValue(edges) });
  }
}

const DECODERS = {
  integer: ({ text }) => BigInt(text),
  float: ({ text }) => Number(text),
  map: ({ entries }) => Object.fromEntries(entries.map(([key, value]) => [key, decodeValue(value)])),
  node: (value) => new GraphNode(value),
  edge: (value) => new GraphEdge(value),
  path: (value) => new GraphPath(value),
};

export function decodeValue(value) {
  if (Array.isArray(value)) return value.map(decodeValue);
  return value?.kind ? DECODERS[value.kind](value) : value;
}

/** Returns all nodes and edges in `value`, recursively. */
export function collectEntities(value) {
  if (value instanceof GraphNode || value instanceof GraphEdge) return [value];
  return value !== null && typeof value === "object" ? Object.values(value).flatMap(collectEntities) : [];
}

const DISPLAY_DIGITS = 4;
const MIN_DISPLAY_PROBABILITY = 0.005;

export function formatNumber(number) {
  if (Number.isInteger(number)) return String(number);
  return String(Number(Math.abs(number) < 1 ? number.toPrecision(DISPLAY_DIGITS) : number.toFixed(DISPLAY_DIGITS)));
}

export const formatProbability = (value) =>
  value > 0 && value < MIN_DISPLAY_PROBABILITY ? "<0.01" : (value?.toFixed(2) ?? "");

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
