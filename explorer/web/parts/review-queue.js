// The review queue of one extractor, and the statements that record each decision.

import { quoteIdentifier, fetchRecords } from "../api.js";

const PAGE_SIZE = 50;
const getPairKey = ({ source, target }) => [source.id, target.id].sort((a, b) => a - b).join();

/** An item has a `source`, a `target`, a `probability`, `sentences` and, once it is reviewed, a `decision`. */
export class ReviewQueue {
  items = [];
  isExhausted = false;

  /** If `isEdgeQueue`, it lists the mined edges that are not stored, and otherwise the most uncertain sentences. */
  constructor(relation, isEdgeQueue) {
    Object.assign(this, { relation, isEdgeQueue });
  }

  async loadNextPage() {
    const parameters = { extractor: this.relation.producer, count: this.items.length + PAGE_SIZE };
    const fetchedItems = await (this.isEdgeQueue
      ? this.#fetchEdges(parameters)
      : this.#fetchUncertainSentences(parameters));
    const existingKeys = new Set(this.items.map((item) => item.key));
    const newItems = fetchedItems.filter((item) => !existingKeys.has(item.key));
    if (this.isEdgeQueue) await this.#resolveCandidateIds(newItems);
    this.items.push(...newItems);
    this.isExhausted = fetchedItems.length < parameters.count;
  }

  async #fetchEdges(parameters) {
    const statement = `${this.relation.statement} WHERE NOT e.known
      RETURN a AS source, b AS target, e.probability AS probability, e.evidence AS sentences LIMIT $count`;
    const rows = await fetchRecords(statement, parameters);
    return rows.map((row) => ({ ...row, key: `${row.source.id} ${row.target.id}` }));
  }

  async #fetchUncertainSentences(parameters) {
    const rows = await fetchRecords("CALL candidates_to_label($extractor, $count)", parameters);
    return rows.map(({ id, source, target, text_probability: probability, ...row }) => {
      return { key: id, source, target, probability, sentences: [{ ...row, id, probability }] };
    });
  }

  /** Evidence has no candidate ids, which labels need. One scan of the candidates resolves them for all `items`. */
  async #resolveCandidateIds(items) {
    const statement = `CALL candidates($extractor) YIELD id, source, target, article, text, source_span, target_span, label, votes
      WHERE [id(source), id(target)] IN $pairs RETURN *`;
    const pairs = items.flatMap(({ source, target }) => [
      [source.id, target.id],
      [target.id, source.id],
    ]);
    const candidates = await fetchRecords(statement, { extractor: this.relation.producer, pairs });
    const getMentionKey = (pair, { article, text, source_span, target_span }) =>
      JSON.stringify([getPairKey(pair), article, text, [source_span, target_span].sort()]);
    const candidatesByKey = Map.groupBy(candidates, (candidate) => getMentionKey(candidate, candidate));
    for (const item of items) {
      for (const sentence of item.sentences) {
        const matches = candidatesByKey.get(getMentionKey(item, sentence)) ?? [];
        const { id, label, votes } =
          matches.find((candidate) => candidate.source.id === item.source.id) ?? matches[0] ?? {};
        Object.assign(sentence, { id, label, votes });
      }
    }
  }

  #queryPair(item, clauses) {
    return fetchRecords(`MATCH (a), (b) WHERE id(a) = $a AND id(b) = $b ${clauses}`, {
      a: item.source.id,
      b: item.target.id,
    });
  }

  async decide(item, keyword) {
    const rows = await this.#queryPair(item, `${this.relation.statement} ${keyword} e RETURN true`);
    item.decision = rows.length === 0 ? "no longer proposed" : `${keyword.toLowerCase()}ed`;
  }

  async undoAcceptance(item) {
    const pattern = `(a)-[e:${quoteIdentifier(this.relation.type)}]-${this.relation.directed ? ">" : ""}(b)`;
    await this.#queryPair(item, `MATCH ${pattern} WHERE e.origin = 'mined' DELETE e`);
    item.decision = undefined;
  }

  async setLabel(item, sentence, label) {
    await fetchRecords(`LABEL CANDIDATE $id FOR ${quoteIdentifier(this.relation.producer)} AS $label`, {
      id: sentence.id,
      label,
    });
    sentence.label = label;
    if (!this.isEdgeQueue) item.decision = label === null ? undefined : "labelled";
  }
}
