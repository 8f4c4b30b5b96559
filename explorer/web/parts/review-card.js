// One item of the review queue, with its sentences and the rules that voted on them.

import { createElement, renderProbability } from "../dom.js";
import { formatCount } from "../values.js";
import { renderArrow, renderHeading, renderNodeLink } from "./details.js";
import { renderSentence } from "./sentence.js";

export const renderDecisionBadge = ({ decision }) =>
  decision && createElement(`span.badge.${decision.split(" ")[0]}`, {}, decision);

function renderSentenceCard(item, isCurrent, onclick) {
  const renderVote = ([rule, vote]) => createElement(`span.vote.${vote}`, {}, `${vote ? "+" : "−"} ${rule}`);
  const label =
    typeof item.label === "boolean" && createElement(`span.badge.${item.label}`, {}, `labelled ${item.label}`);
  const article = item.article != null && createElement("small", {}, `Article ${item.article}`);
  return createElement(
    "blockquote",
    { onclick, ariaCurrent: isCurrent ? "true" : null },
    renderSentence(item),
    createElement(
      "footer",
      {},
      renderProbability(item.probability),
      article,
      Object.entries(item.votes ?? {}).map(renderVote),
      label,
    ),
  );
}

export function renderReviewCard(item, relation, sentenceIndex, onSelectSentence) {
  const title = [
    renderNodeLink(item.source),
    renderArrow(relation.type, relation),
    renderNodeLink(item.target),
    renderDecisionBadge(item),
  ];
  return [
    renderHeading(`${formatCount(item.sentences.length, "sentence")}, found by ${relation.producer}`, title),
    item.sentences.map((sentence, index) =>
      renderSentenceCard(sentence, index === sentenceIndex, () => onSelectSentence(index)),
    ),
  ];
}
