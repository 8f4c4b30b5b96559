// Loads the catalog: labels, edge types, models and extractors.

import { quoteIdentifier, fetchRecords } from "./api.js";

const PALETTE = [
  "#4b6fe0",
  "#d6538a",
  "#1f9e89",
  "#8f63d2",
  "#c9a227",
  "#3aa5d9",
  "#7aa63c",
  "#a8674a",
  "#5d7a99",
  "#e2725b",
  "#3f8f4f",
  "#c58fc9",
];
const colourByLabel = new Map();

/** Assigns palette colours to labels in order of first use. */
export function getLabelColour(label = null) {
  if (!colourByLabel.has(label)) colourByLabel.set(label, PALETTE[colourByLabel.size % PALETTE.length]);
  return colourByLabel.get(label);
}

export async function loadSchema(signal) {
  const rows = await fetchRecords("CALL schema()", {}, signal);
  const [labels, types] = ["node", "edge"].map((kind) => rows.filter((row) => row.kind === kind && row.count > 0));
  labels.forEach((label) => getLabelColour(label.name));
  return { labels, types };
}

const IDENTIFIER_PATTERN = "(`(?:[^`]|``)*`|[^`)\\]]+)";
const RELATION_PATTERN = new RegExp(
  `^\\((?::${IDENTIFIER_PATTERN})?\\)-\\[:${IDENTIFIER_PATTERN}\\]-(>?)\\((?::${IDENTIFIER_PATTERN})?\\)$`,
);
const unquoteIdentifier = (name) => (name?.startsWith("`") ? name.slice(1, -1).replaceAll("``", "`") : name);

/** An edge type that a model predicts or an extractor mines. `producer` is the name of that model or extractor. */
class Relation {
  constructor(clause, producer, pattern) {
    const [, sourceIdentifier, typeIdentifier, arrow, targetIdentifier] = RELATION_PATTERN.exec(pattern);
    const [source, type, target] = [sourceIdentifier, typeIdentifier, targetIdentifier].map(unquoteIdentifier);
    Object.assign(this, { clause, producer, pattern, source, type, target, directed: arrow === ">" });
  }

  /** The PREDICT or EXTRACT clause that binds `a`, `e` and `b`. */
  get statement() {
    const formatNode = (variable, label) => `(${variable}${label ? `:${quoteIdentifier(label)}` : ""})`;
    const edge = `-[e:${quoteIdentifier(this.type)}]-${this.directed ? ">" : ""}`;
    return `${this.clause} ${formatNode("a", this.source)}${edge}${formatNode("b", this.target)} USING ${quoteIdentifier(this.producer)}`;
  }
}

export async function loadPredictedRelations(signal) {
  const models = await fetchRecords("CALL models() YIELD name, predicts", {}, signal);
  return models.flatMap(({ name, predicts }) => predicts.map((pattern) => new Relation("PREDICT", name, pattern)));
}

export async function loadMinedRelations(signal) {
  const extractors = await fetchRecords("CALL extractors() YIELD name, pattern, trained", {}, signal);
  return extractors.filter((row) => row.trained).map(({ name, pattern }) => new Relation("EXTRACT", name, pattern));
}
