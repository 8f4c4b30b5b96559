// One node with its neighbours and proposed edges. Without a node, the schema graph.

import { createSignalFactory, quoteIdentifier, fetchRecords } from "../api.js";
import { getLabelColour, loadSchema, loadMinedRelations, loadPredictedRelations } from "../catalog.js";
import { markCurrent, createElement, setChildren, renderProbability, renderNote, setOptions } from "../dom.js";
import {
  renderArrow,
  renderLabelDot,
  renderEdgeDetails,
  renderEvidence,
  renderHeading,
  renderNodeDetails,
  renderNodeLink,
  renderProperties,
} from "../parts/details.js";
import { Graph, FORCE_LAYOUT, toEdgeElement, renderLegend, toNodeElement, getNodeKey } from "../parts/graph.js";
import { renderDecisionButtons, createProposalQueries } from "../parts/proposals.js";
import { explainPrediction } from "../parts/reasons.js";
import { renderNodeList, createSearchBox } from "../parts/search.js";
import { renderEdgeGroups, loadNeighbourhood, computeRingLayout } from "../parts/neighbourhood.js";
import { GraphEdge, GraphNode, formatCount } from "../values.js";

const INITIAL_PROPOSAL_LIMIT = 8;
const MAX_CIRCLE_LAYOUT_NODES = 4;

export function createExploreView() {
  const [nextViewSignal, nextDetailSignal] = [createSignalFactory(), createSignalFactory()];
  const [summary, inspector] = [createElement("div.summary"), createElement("aside.inspector")];
  const graph = new Graph(showDetails);
  const sidebar = createElement("aside", {}, createSearchBox(), summary);
  const element = createElement(
    "section.explore",
    {},
    sidebar,
    createElement("div.graph-panel", {}, graph.element, renderLegend()),
    inspector,
  );
  const proposalSources = [
    {
      title: "Predicted",
      loadRelations: loadPredictedRelations,
      select: createElement("select", { ariaLabel: "Model", onchange: refresh }),
    },
    {
      title: "Mined from articles",
      loadRelations: loadMinedRelations,
      select: createElement("select", { ariaLabel: "Extractor", onchange: refresh }),
    },
  ];
  let schema = null;
  let centre = null;
  let proposals = new Map();
  let limitOverrides = new Map();

  async function show(id) {
    const signal = nextViewSignal();
    nextDetailSignal();
    schema = await loadSchema(signal);
    const [record] = id ? await fetchRecords("MATCH (n) WHERE id(n) = $id RETURN n", { id: Number(id) }, signal) : [];
    [centre, limitOverrides] = [record?.n, new Map()];
    await (centre ? refresh() : showOverview());
  }

  async function showOverview() {
    const getLabelKey = (label) => JSON.stringify(label);
    const nodes = schema.labels.map((label) => ({
      data: { id: getLabelKey(label.name), name: label.name ?? "no label", colour: getLabelColour(label.name) },
      scratch: { value: label },
      classes: "main",
    }));
    const edges = schema.types.map((type, index) => ({
      data: {
        id: `type ${index}`,
        name: type.name,
        source: getLabelKey(type.source),
        target: getLabelKey(type.target),
      },
      scratch: { value: type },
    }));
    const renderLabel = (label) =>
      createElement(
        "button",
        { onclick: () => showDetails(label) },
        renderLabelDot(label.name),
        createElement("span.name", {}, label.name ?? "no label"),
        createElement("small", {}, formatCount(label.count, "node")),
      );
    setChildren(
      summary,
      createElement("h3", {}, "Labels"),
      createElement("div.list", {}, schema.labels.map(renderLabel)),
    );
    setChildren(
      inspector,
      renderNote("The database is empty. Import into it from the shell, then load this page again."),
    );
    graph.draw(
      [...nodes, ...edges],
      nodes.length > MAX_CIRCLE_LAYOUT_NODES ? FORCE_LAYOUT : { name: "circle", radius: 160 },
    );
    if (nodes.length) await showDetails(schema.labels[0]);
  }

  async function refresh() {
    const signal = nextViewSignal();
    const groups = await loadNeighbourhood(centre, limitOverrides, signal);
    const storedEdges = groups.flatMap((group) => group.loadedEdges);
    const proposalPanel = createElement("div.proposals");
    proposals = new Map();
    setChildren(
      summary,
      renderHeading(centre.labels.join(", ") || "Node", centre.name),
      proposalPanel,
      createElement("h3", {}, "Stored edges"),
      renderEdgeGroups(groups, doubleLimit),
    );
    drawNeighbourhood(storedEdges);
    showDetails(centre);

    for (const { title, loadRelations, select } of proposalSources) {
      const queries = createProposalQueries(centre, await loadRelations(signal));
      if (queries.length === 0) continue;
      setOptions(
        select,
        queries.map((query) => query.title),
      );
      const list = createElement("div.list");
      proposalPanel.append(createElement("h3", {}, title), select, list);
      const limit = limitOverrides.get(title) ?? INITIAL_PROPOSAL_LIMIT;
      const results = await queries[select.selectedIndex].fetchProposals(limit, signal);
      for (const proposal of results) {
        proposals.set(proposal.edge.key, { ...proposal, button: renderProposalButton(proposal) });
      }
      setChildren(
        list,
        results.length
          ? results.map((proposal) => proposals.get(proposal.edge.key).button)
          : renderNote("Nothing new."),
      );
      if (results.length === limit) {
        list.append(createElement("button.muted", { onclick: () => doubleLimit(title, limit) }, "More"));
      }
      drawNeighbourhood(storedEdges);
    }
  }

  /** Doubles the limit of the edge group or proposal list `key`. */
  function doubleLimit(key, currentLimit) {
    limitOverrides.set(key, 2 * currentLimit);
    return refresh();
  }

  function renderProposalButton({ edge, other }) {
    const name = createElement("span.name", {}, other.name);
    return createElement(
      `button.${edge.status}`,
      { onclick: () => showDetails(edge) },
      renderLabelDot(other.labels[0]),
      name,
      renderProbability(edge.properties.probability),
    );
  }

  function drawNeighbourhood(storedEdges) {
    const adjacentEdges = [...proposals.values(), ...storedEdges];
    const positions = computeRingLayout(
      centre,
      adjacentEdges.map((adjacentEdge) => adjacentEdge.other),
    );
    const nodes = adjacentEdges.map(({ other }) =>
      toNodeElement(other, { classes: positions[getNodeKey(other.id)].y < 0 ? "label-top" : "" }),
    );
    const edges = adjacentEdges.map(({ edge, relation }) => toEdgeElement(edge, relation?.directed));
    graph.draw([toNodeElement(centre, { classes: "main" }), ...nodes, ...edges], { name: "preset", positions });
  }

  async function showDetails(value, ...endpoints) {
    const [signal, proposal] = [nextDetailSignal(), proposals.get(value.key)];
    markCurrent(summary, proposal?.button);
    if (proposal) showProposalDetails(proposal);
    else if (value instanceof GraphEdge) setChildren(inspector, renderEdgeDetails(value, ...endpoints));
    else if (value instanceof GraphNode) setChildren(inspector, await renderNodeDetails(value, signal));
    else setChildren(inspector, await renderSchemaDetails(value, signal));
  }

  function showProposalDetails(proposal) {
    const { edge, source, target, relation } = proposal;
    const { probability, evidence } = edge.properties;
    graph.select(edge.key);
    const explanation = evidence
      ? { content: [createElement("h3", {}, "Evidence"), renderEvidence(evidence)] }
      : explainPrediction(proposal);
    setChildren(
      inspector,
      renderHeading(
        `${edge.status} by ${relation.producer}`,
        renderNodeLink(source),
        renderArrow(edge.type, relation),
        renderNodeLink(target),
      ),
      createElement(
        `div.decision.${edge.status}`,
        {},
        renderProbability(probability),
        renderDecisionButtons(proposal, refresh),
      ),
      explanation.content,
    );
    explanation.draw?.();
  }

  return { element, show };
}

async function renderSchemaDetails({ kind, name, source, target, count, properties: keys }, signal) {
  if (kind === "edge") {
    return [renderHeading("Edge type", name), renderProperties({ source, target, count, properties: keys })];
  }
  const match = name === null ? "MATCH (n) WHERE labels(n) = []" : `MATCH (n:${quoteIdentifier(name)})`;
  const rows = await fetchRecords(`${match} RETURN n ORDER BY COUNT { (n)--() } DESC LIMIT 30`, {}, signal);
  return [
    renderHeading("Label", name ?? "no label"),
    renderProperties({ count, properties: keys }),
    createElement("h3", {}, "Most connected"),
    renderNodeList(rows.map((row) => row.n)),
  ];
}
