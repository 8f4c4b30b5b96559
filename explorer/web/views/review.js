// The review queue: mined edges to accept or reject, and sentences to label, from the keyboard.

import { loadMinedRelations } from "../catalog.js";
import { createElement, setChildren, renderProbability, renderNote, setOptions } from "../dom.js";
import { renderReviewCard, renderDecisionBadge } from "../parts/review-card.js";
import { ReviewQueue } from "../parts/review-queue.js";

export function createReviewView() {
  const extractorSelect = createElement("select", { ariaLabel: "Extractor", onchange: () => enqueueTask(loadQueue) });
  const queueSelect = createElement("select", { ariaLabel: "Queue", onchange: () => enqueueTask(loadQueue) });
  setOptions(queueSelect, ["New edges, best first", "Least certain sentences"]);
  const list = createElement("div.list");
  const card = createElement("div.card");
  const shortcutBar = createElement("div.shortcuts");
  const progressHeading = createElement("h3");
  const element = createElement(
    "section.review",
    {},
    createElement("aside", {}, extractorSelect, queueSelect, progressHeading, list),
    createElement("div.review-panel", {}, card, shortcutBar),
  );
  let relations = [];
  let queue = null;
  let itemIndex = 0;
  let sentenceIndex = 0;
  let isRejectPending = false;
  const getCurrentItem = () => queue?.items[itemIndex];

  // Commands are serialized, so each applies to its intended item even if key presses outpace the database.
  // A failure discards the commands that are already queued.
  let lastTask = Promise.resolve();
  let failureCount = 0;
  function enqueueTask(task) {
    const failureCountAtEnqueue = failureCount;
    const completion = lastTask.then(() => failureCount === failureCountAtEnqueue && task()).finally(render);
    lastTask = completion.catch(() => (failureCount += 1));
    return completion.then();
  }

  async function loadQueue() {
    document.activeElement.blur();
    const relation = relations[extractorSelect.selectedIndex];
    queue = relation && new ReviewQueue(relation, queueSelect.selectedIndex === 0);
    itemIndex = sentenceIndex = 0;
    isRejectPending = false;
    await queue?.loadNextPage();
  }

  async function goToItem(targetIndex) {
    if (targetIndex >= queue.items.length && !queue.isExhausted) await queue.loadNextPage();
    if (queue.items[targetIndex]) [itemIndex, sentenceIndex] = [targetIndex, 0];
  }

  function goToSentence(targetIndex) {
    if (getCurrentItem().sentences[targetIndex]) sentenceIndex = targetIndex;
  }

  async function decide(keyword) {
    await queue.decide(getCurrentItem(), keyword);
    await goToItem(itemIndex + 1);
  }

  const findLastAcceptedIndex = () =>
    queue.items.findLastIndex((item, index) => index <= itemIndex && item.decision === "accepted");

  async function undoAcceptance() {
    await goToItem(findLastAcceptedIndex());
    await queue.undoAcceptance(getCurrentItem());
  }

  async function labelSentence(value) {
    await queue.setLabel(getCurrentItem(), getCurrentItem().sentences[sentenceIndex], value);
    if (value === null) return;
    await (queue.isEdgeQueue ? goToSentence(sentenceIndex + 1) : goToItem(itemIndex + 1));
  }

  const canDecide = () => queue.isEdgeQueue && getCurrentItem().decision !== "rejected";
  const canLabel = () => getCurrentItem().sentences[sentenceIndex].id != null;
  const COMMANDS = [
    {
      key: "a",
      title: "Accept",
      classSelector: ".primary",
      isEnabled: () => canDecide() && getCurrentItem().decision !== "accepted",
      execute: () => decide("ACCEPT"),
    },
    // The explorer cannot undo a rejection, so it requires a second key press.
    {
      key: "r",
      title: "Reject",
      classSelector: ".danger",
      isEnabled: canDecide,
      execute: (isConfirmed) => (isConfirmed ? decide("REJECT") : (isRejectPending = true)),
    },
    { key: "u", title: "Undo", isEnabled: () => findLastAcceptedIndex() >= 0, execute: undoAcceptance },
    { key: "y", title: "Sentence states it", isEnabled: canLabel, execute: () => labelSentence(true) },
    { key: "n", title: "It does not", isEnabled: canLabel, execute: () => labelSentence(false) },
    {
      key: "x",
      title: "Clear label",
      isEnabled: () => getCurrentItem().sentences[sentenceIndex].label != null,
      execute: () => labelSentence(null),
    },
    { key: "j", alias: "ArrowDown", title: "Next", execute: () => goToItem(itemIndex + 1) },
    { key: "k", alias: "ArrowUp", title: "Previous", execute: () => goToItem(itemIndex - 1) },
    {
      key: "l",
      alias: "ArrowRight",
      title: "Next sentence",
      isEnabled: () => getCurrentItem().sentences[sentenceIndex + 1],
      execute: () => goToSentence(sentenceIndex + 1),
    },
    {
      key: "h",
      alias: "ArrowLeft",
      title: "Previous sentence",
      isEnabled: () => sentenceIndex > 0,
      execute: () => goToSentence(sentenceIndex - 1),
    },
  ];
  const isAllowed = ({ isEnabled = () => true }) => getCurrentItem() && isEnabled();

  function dispatchCommand(command) {
    return enqueueTask(() => {
      const isConfirmed = isRejectPending;
      isRejectPending = false;
      return isAllowed(command) && command.execute(isConfirmed);
    });
  }

  function renderCommandButton(command) {
    const title = isRejectPending && command.key === "r" ? "Again, to reject" : command.title;
    const properties = { disabled: !isAllowed(command), onclick: () => dispatchCommand(command) };
    return createElement(
      `button${command.classSelector ?? ""}`,
      properties,
      createElement("kbd", {}, command.key),
      title,
    );
  }

  function renderItem(item, index) {
    const onclick = () => dispatchCommand({ execute: () => goToItem(index) });
    const name = createElement("span.name", {}, `${item.source.name} – ${item.target.name}`);
    const properties = { onclick, ariaCurrent: index === itemIndex ? "true" : null };
    return createElement("button", properties, name, renderDecisionBadge(item) ?? renderProbability(item.probability));
  }

  function render() {
    const items = queue?.items ?? [];
    const emptyMessage = queue
      ? "There is nothing to review."
      : "There is no trained extractor. See CREATE EXTRACTOR and TRAIN EXTRACTOR.";
    const selectSentence = (index) => dispatchCommand({ execute: () => goToSentence(index) });
    setChildren(
      progressHeading,
      `${items.filter((item) => item.decision).length} of ${items.length}${queue?.isExhausted === false ? "+" : ""} done`,
    );
    setChildren(list, items.map(renderItem));
    setChildren(
      card,
      getCurrentItem()
        ? renderReviewCard(getCurrentItem(), queue.relation, sentenceIndex, selectSentence)
        : renderNote(emptyMessage),
    );
    setChildren(shortcutBar, getCurrentItem() && COMMANDS.map(renderCommandButton));
    for (const current of element.querySelectorAll("[aria-current]")) current.scrollIntoView({ block: "nearest" });
  }

  addEventListener("keydown", (event) => {
    const command = COMMANDS.find(({ key, alias }) => [key, alias].includes(event.key));
    if (!command || element.hidden || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target instanceof HTMLSelectElement) return;
    event.preventDefault();
    // Key repeat applies only to navigation commands.
    if (!event.repeat || command.alias) dispatchCommand(command);
  });

  const show = () =>
    enqueueTask(async () => {
      relations = await loadMinedRelations();
      setOptions(
        extractorSelect,
        relations.map((relation) => `${relation.producer}: ${relation.pattern}`),
      );
      // Preserves the position in the queue when the user returns from another view.
      const isInProgress =
        itemIndex > 0 && queue?.relation.producer === relations[extractorSelect.selectedIndex]?.producer;
      if (!isInProgress) await loadQueue();
    });
  return { element, show };
}
