import assert from "node:assert/strict";
import { setUpBrowserTests } from "./support.js";

const test = setUpBrowserTests();

/** Returns the points of each labelled dataset, by plot title and dataset label. */
const readPlots = (page) =>
  page.locator("figure canvas").evaluateAll((canvases) => {
    const getDatasets = (canvas) => Chart.getChart(canvas).data.datasets.filter((dataset) => dataset.label);
    const toEntry = (dataset) => [dataset.label, dataset.data.map(({ x, y }) => [x, y])];
    return Object.fromEntries(
      canvases.map((canvas) => [canvas.ariaLabel, Object.fromEntries(getDatasets(canvas).map(toEntry))]),
    );
  });

async function runEvaluation(page) {
  await page.getByRole("button", { name: "Evaluate" }).click();
  await page.locator(".evaluation table").waitFor();
  return readPlots(page);
}

test("a model's plots match its training curve and evaluation result", async ({ page, queryRows, openView }) => {
  await openView("models");
  const plots = await runEvaluation(page);
  const training = await queryRows("CALL model_curve('genes') YIELD epoch, mrr RETURN epoch, mrr");
  assert.deepEqual(plots["Mean reciprocal rank of hidden edges"].genes, training);
  const [model, baseline] = (await queryRows("EVALUATE MODEL genes OPTIONS {curves: true}")).map((row) =>
    row.slice(-4),
  );
  ["Recall at k", "ROC", "Precision and recall"].forEach((title, index) => {
    assert.deepEqual(plots[title], { genes: model[index], "degree baseline": baseline[index] });
  });
  assert.deepEqual(plots.Calibration, { genes: model[3].map((point) => point.slice(0, 2)) });
});

test("an extractor has its plots, and a sortable table of rules", async ({ page, queryRows, openView }) => {
  await openView("models");
  await page.getByRole("button", { name: "dag" }).click();
  await page.getByRole("button", { name: "coverage" }).click();
  const rules = await queryRows("CALL rules('dag') YIELD name, coverage RETURN name ORDER BY coverage DESC");
  const names = await page.locator(".rules td:first-child").allTextContents();
  assert.deepEqual([names.length, names[0]], [rules.length, rules[0][0]]);

  const labels = await queryRows(
    "CALL candidates('dag') YIELD id, text RETURN id, text CONTAINS 'associated' LIMIT 60",
  );
  for (const [id, label] of labels) await queryRows(`LABEL CANDIDATE '${id}' FOR dag AS ${label}`);
  const plots = await runEvaluation(page);
  assert.deepEqual(Object.keys(plots), ["ROC", "Precision and recall", "Calibration"]);
  assert.deepEqual(Object.keys(plots.ROC), ["database", "majority vote", "label model", "classifier", "text only"]);
});
