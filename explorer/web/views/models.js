// Models and extractors: training curves, rules, and evaluation on held-out data.

import { createSignalFactory, quoteIdentifier, fetchRecords, toRecords, runQuery } from "../api.js";
import { markCurrent, createElement, setChildren, renderNote, setOptions } from "../dom.js";
import { renderHeading, renderProperties } from "../parts/details.js";
import { destroyDetachedPlots, renderPlot } from "../parts/plot.js";
import { renderTable } from "../parts/table.js";

const TRAINING_PLOT_OPTIONS = { xLabel: "epoch", xScale: { ticks: { precision: 0 } }, yScale: {}, dots: true };
const PLOT_OPTIONS_BY_COLUMN = {
  recall_curve: { title: "Recall at k", xLabel: "k", yLabel: "recall", xScale: { min: 0, max: 100 } },
  roc_curve: { title: "ROC", xLabel: "false positive rate", yLabel: "true positive rate", diagonal: true },
  precision_recall_curve: { title: "Precision and recall", xLabel: "recall", yLabel: "precision", yScale: { min: 0 } },
  calibration_curve: {
    title: "Calibration",
    xLabel: "probability",
    yLabel: "fraction of positives",
    diagonal: true,
    dots: true,
  },
};

const MODEL = {
  title: "Model",
  listQuery: "CALL models() YIELD name, method, predicts, options, nodes, edges, epochs",
  folds: [1, 3, 5, 10],
  evaluationHelp: "Retrains on a subset of the edges and ranks the held-out edges. Each fold costs one training run.",
  async renderSections(name, signal) {
    const curve = await fetchRecords("CALL model_curve($name)", { name }, signal);
    const trials = await runQuery("CALL model_trials($name)", { name }, { signal });
    const renderCurve = (title, metric) =>
      renderPlot({ ...TRAINING_PLOT_OPTIONS, title, yLabel: metric }, [
        { name, points: curve.map((point) => [point.epoch, point[metric]]) },
      ]);
    if (curve.length === 0) return [];
    return [
      createElement("h3", {}, "Training"),
      createElement(
        "div.plots",
        {},
        renderCurve("Mean reciprocal rank of hidden edges", "mrr"),
        renderCurve("Recall at 100 of hidden edges", "recall_at_100"),
      ),
      trials.rows.length > 0 && [createElement("h3", {}, "Settings tried"), renderTable(trials)],
    ];
  },
};

const EXTRACTOR = {
  title: "Extractor",
  listQuery: "CALL extractors()",
  folds: [5, 3, 10],
  evaluationHelp: "Retrains on a subset of the articles and scores the rest. The curves need labels of both classes.",
  async renderSections(name, signal) {
    const rules = await runQuery("CALL rules($name)", { name }, { signal });
    return [createElement("h3", {}, "Rules"), createElement("div.rules", {}, renderTable(rules))];
  },
};

function renderReport(result) {
  const rows = toRecords(result).filter((row) => (row.subset ?? "all") === "all");
  const buildSeries = (column) =>
    rows.map((row) => ({
      name: row.model ?? row.method,
      points: row[column],
      isBaseline: row.model === "degree baseline",
    }));
  const curves = Object.entries(PLOT_OPTIONS_BY_COLUMN).filter(([column]) => rows.some((row) => row[column]));
  const isMetric = (_, index) => !(result.columns[index] in PLOT_OPTIONS_BY_COLUMN);
  return [
    result.notices.map((notice) => renderNote(notice)),
    createElement(
      "div.plots",
      {},
      curves.map(([column, options]) => renderPlot(options, buildSeries(column))),
    ),
    renderTable({ columns: result.columns.filter(isMetric), rows: result.rows.map((row) => row.filter(isMetric)) }),
  ];
}

export function createModelsView() {
  const nextSignal = createSignalFactory();
  const [list, page] = [createElement("div.list"), createElement("div.page")];
  const element = createElement("section.models", {}, createElement("aside", {}, list), page);
  // An evaluation can take minutes, so its promise is kept when the user switches to another model or view.
  const evaluations = new Map();
  let selectedTitle;

  function createEvaluationPanel(kind, record) {
    const key = JSON.stringify(record);
    const [folds, output] = [createElement("select", { ariaLabel: "Folds" }), createElement("div.evaluation")];
    setOptions(
      folds,
      kind.folds.map((count) => (count === 1 ? "One split" : `${count} folds`)),
    );
    const showResult = async () => {
      button.disabled = true;
      try {
        const result = await evaluations.get(key);
        if (output.isConnected) setChildren(output, result && renderReport(result));
      } catch (error) {
        setChildren(output, createElement("pre.error", {}, error.message));
      }
      button.disabled = false;
      destroyDetachedPlots();
    };
    const onclick = () => {
      const statement = `EVALUATE ${kind.title} ${quoteIdentifier(record.name)} OPTIONS {folds: $folds, curves: true}`;
      evaluations.set(key, runQuery(statement, { folds: kind.folds[folds.selectedIndex] }));
      showResult();
    };
    const button = createElement("button.primary", { onclick }, "Evaluate");
    return {
      content: [
        createElement("h3", {}, "On held-out data"),
        createElement("div.toolbar", {}, button, folds, renderNote(kind.evaluationHelp)),
        output,
      ],
      showResult,
    };
  }

  async function openEntry({ kind, record, button }) {
    const { name, ...metadata } = record;
    selectedTitle = button.textContent;
    markCurrent(list, button);
    const sections = await kind.renderSections(name, nextSignal());
    const { content, showResult } = createEvaluationPanel(kind, record);
    setChildren(
      page,
      renderHeading(kind.title, name),
      createElement("div.metadata", {}, renderProperties(metadata)),
      content,
      sections,
    );
    await showResult();
  }

  async function show() {
    const [signal, entries] = [nextSignal(), []];
    for (const kind of [MODEL, EXTRACTOR]) {
      for (const record of await fetchRecords(kind.listQuery, {}, signal)) {
        const title = [createElement("span.name", {}, record.name), createElement("small", {}, kind.title)];
        const entry = { kind, record, button: createElement("button", { onclick: () => openEntry(entry) }, title) };
        entries.push(entry);
      }
    }
    setChildren(
      list,
      entries.map((entry) => entry.button),
    );
    if (entries.length) {
      await openEntry(entries.find((entry) => entry.button.textContent === selectedTitle) ?? entries[0]);
    } else setChildren(page, renderNote("There is no model or extractor yet. See TRAIN MODEL and CREATE EXTRACTOR."));
  }

  return { element, show };
}
