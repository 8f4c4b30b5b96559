// The edges that models and extractors propose for one node, and the controls to accept or reject them.

import { fetchRecords } from "../api.js";
import { createElement } from "../dom.js";

/** A query for the proposals of one relation, with `node` bound to `anchorVariable` ("a" or "b"). */
class ProposalQuery {
  constructor(relation, node, anchorVariable) {
    Object.assign(this, { relation, node, anchorVariable, otherVariable: anchorVariable === "a" ? "b" : "a" });
  }

  get title() {
    const { type, source, target, directed, producer } = this.relation;
    const left = directed && this.anchorVariable === "b" ? "←" : "–";
    const right = directed && this.anchorVariable === "a" ? "→" : "–";
    return `${left} ${type} ${right} ${(this.anchorVariable === "a" ? target : source) ?? "any node"}, by ${producer}`;
  }

  #buildStatement(condition, limit) {
    const limitClause = this.relation.clause === "PREDICT" ? `TOP ${limit}` : `WITH a, e, b LIMIT ${limit}`;
    return `MATCH (${this.anchorVariable}) WHERE id(${this.anchorVariable}) = $anchor ${this.relation.statement} WHERE ${condition} ${limitClause}`;
  }

  async fetchProposals(limit, signal) {
    const statement = `${this.#buildStatement("NOT e.known", limit)}
      RETURN e AS edge, startNode(e) AS source, endNode(e) AS target, ${this.otherVariable} AS other`;
    const rows = await fetchRecords(statement, { anchor: this.node.id }, signal);
    return rows.map((row) => ({
      ...row,
      relation: this.relation,
      decide: (keyword) => this.#decide(keyword, row.other),
    }));
  }

  /** Queries from the same anchor again, so that the stored probability equals the displayed one. */
  #decide(keyword, other) {
    return fetchRecords(`${this.#buildStatement(`id(${this.otherVariable}) = $other`, 1)} ${keyword} e`, {
      anchor: this.node.id,
      other: other.id,
    });
  }
}

export function createProposalQueries(node, relations) {
  const matchesLabel = (label) => !label || node.labels.includes(label);
  return relations.flatMap((relation) => {
    const anchorVariables = [matchesLabel(relation.source) && "a", matchesLabel(relation.target) && "b"].filter(
      Boolean,
    );
    return anchorVariables
      .slice(0, relation.directed ? 2 : 1)
      .map((anchorVariable) => new ProposalQuery(relation, node, anchorVariable));
  });
}

export function renderDecisionButtons(proposal, onDecided) {
  async function decide(keyword) {
    await proposal.decide(keyword);
    onDecided();
  }
  // The explorer cannot undo a rejection, so it requires a second click.
  function requestConfirmation() {
    rejectButton.textContent = "Really reject?";
    rejectButton.onclick = () => decide("REJECT");
  }
  const rejectButton = createElement("button.danger", { onclick: requestConfirmation }, "Reject");
  return createElement(
    "div.actions",
    {},
    createElement("button.primary", { onclick: () => decide("ACCEPT") }, "Accept"),
    rejectButton,
  );
}
