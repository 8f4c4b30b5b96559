// A node's stored edges, grouped by type and direction. Each group has a limit, because a hub has too many to draw.

import { quoteIdentifier, fetchRecords } from "../api.js";
import { createElement, renderNote } from "../dom.js";
import { renderArrow } from "./details.js";
import { getNodeKey } from "./graph.js";

const MAX_INITIAL_EDGES = 24;
const MAX_SINGLE_RING_NODES = 22;
const MIN_RADIUS = 190;
const RADIUS_PER_NODE = 11;
const RING_SPACING = 85;
const VERTICAL_SCALE = 1.1;

/** `limitOverrides` maps a group's key to the number of edges that the user has requested. */
export async function loadNeighbourhood(node, limitOverrides, signal) {
  const countQuery = `MATCH (n)-[e]-() WHERE id(n) = $id
    RETURN type(e) AS type, startNode(e) = n AS forward, count(*) AS count ORDER BY type, forward DESC`;
  const groups = await fetchRecords(countQuery, { id: node.id }, signal);
  const isWithinLimit = groups.reduce((sum, group) => sum + group.count, 0) <= MAX_INITIAL_EDGES;
  const loadGroup = async (group) => {
    const key = `${group.forward} ${group.type}`;
    const limit =
      limitOverrides.get(key) ?? (isWithinLimit ? MAX_INITIAL_EDGES : Math.ceil(MAX_INITIAL_EDGES / groups.length));
    const step = group.forward
      ? `-[edge:${quoteIdentifier(group.type)}]->`
      : `<-[edge:${quoteIdentifier(group.type)}]-`;
    const edgeQuery = `MATCH (n)${step}(other) WHERE id(n) = $id AND ($forward OR other <> n) RETURN edge, other LIMIT $limit`;
    return {
      ...group,
      key,
      loadedEdges: await fetchRecords(edgeQuery, { id: node.id, forward: group.forward, limit }, signal),
    };
  };
  return Promise.all(groups.map(loadGroup));
}

export function renderEdgeGroups(groups, onExpand) {
  const renderGroup = (group) => {
    const isFullyLoaded = group.loadedEdges.length >= group.count;
    const count = createElement(
      "small",
      {},
      isFullyLoaded ? "" : `${group.loadedEdges.length} of `,
      group.count.toLocaleString("en"),
    );
    const properties = {
      disabled: isFullyLoaded,
      title: isFullyLoaded ? "" : "Draw more",
      onclick: () => onExpand(group.key, group.loadedEdges.length),
    };
    return createElement("button", properties, createElement("span.name", {}, renderArrow(group.type, group)), count);
  };
  return groups.length ? createElement("div.list", {}, groups.map(renderGroup)) : renderNote("None.");
}

/** Returns positions by node key: the neighbours on a ring around `centre`, or alternating between two rings if many. */
export function computeRingLayout(centre, neighbours) {
  const ids = [...new Set(neighbours.map((node) => node.id))].filter((id) => id !== centre.id);
  const ringCount = ids.length > MAX_SINGLE_RING_NODES ? 2 : 1;
  const innerRadius = Math.max(MIN_RADIUS, (RADIUS_PER_NODE * ids.length) / ringCount);
  const slotCount = ringCount * Math.ceil(ids.length / ringCount);
  const computePosition = (id, index) => {
    const angle = (2 * Math.PI * (index + 0.5)) / slotCount;
    const radius = innerRadius + RING_SPACING * (index % ringCount);
    return [getNodeKey(id), { x: radius * Math.sin(angle), y: -VERTICAL_SCALE * radius * Math.cos(angle) }];
  };
  return Object.fromEntries([[getNodeKey(centre.id), { x: 0, y: 0 }], ...ids.map(computePosition)]);
}
