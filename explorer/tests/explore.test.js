import assert from "node:assert/strict";
import { setUpBrowserTests, getDrawnEdges, findNode } from "./support.js";

const test = setUpBrowserTests();
const [NEIGHBOURHOOD_GRAPH, EXPLANATION_GRAPH] = [".explore .graph-panel .graph", ".explore .inspector .graph"];
const MATCH_DISEASE = "MATCH (d {name: 'meadow wheeze'})";

async function openDisease({ page, openView }) {
  await openView("explore");
  await findNode(page, "MEADOW");
  await page.locator("button.mined").first().waitFor();
}

test("a node's stored edges are solid, and its predicted ones dashed", async ({ page, queryRows, openView }) => {
  await openDisease({ page, openView });
  const edges = await getDrawnEdges(page, NEIGHBOURHOOD_GRAPH);
  const getNeighbourNames = (lineStyle) =>
    edges
      .filter((edge) => edge.lineStyle === lineStyle)
      .map(({ endpoints }) => endpoints.find((name) => name !== "meadow wheeze"));
  assert.deepEqual(
    getNeighbourNames("solid").sort(),
    (await queryRows(`${MATCH_DISEASE}--(n) RETURN n.name`)).flat().sort(),
  );
  assert.deepEqual(
    getNeighbourNames("dashed"),
    (await queryRows(`${MATCH_DISEASE} PREDICT (d)-[p:DaG]->(g) TOP 8 RETURN g.name`)).flat(),
  );

  await page.getByRole("button", { name: "More" }).click();
  await page.locator("button.predicted").nth(15).waitFor();
});

test("clicking a predicted edge draws its explanation paths", async ({ page, queryRows, openView }) => {
  await openDisease({ page, openView });
  const [[reasons]] = await queryRows(`${MATCH_DISEASE} PREDICT (d)-[p:DaG]->(g) TOP 1 RETURN p.because`);
  const dashed = (await getDrawnEdges(page, NEIGHBOURHOOD_GRAPH)).find((edge) => edge.lineStyle === "dashed");
  await page.mouse.click(dashed.x, dashed.y);
  await page.locator(".reasons").waitFor();
  assert.deepEqual(await page.locator(".reasons li").allTextContents(), reasons);

  // Selecting the prediction again must redraw its graph.
  await page.locator("button.predicted").nth(1).click();
  await page.locator(".reasons li", { hasText: reasons[0] }).waitFor({ state: "detached" });
  await page.locator("button.predicted").first().click();
  await page.locator(".reasons li", { hasText: reasons[0] }).waitFor();

  const paths = await page.locator(".reasons button").allTextContents();
  assert.ok(paths.length > 0);
  for (const reason of paths) {
    await page.getByRole("button", { name: reason, exact: true }).click();
    const highlightedNames = (await getDrawnEdges(page, EXPLANATION_GRAPH))
      .filter((edge) => !edge.faded)
      .flatMap((edge) => edge.endpoints);
    assert.deepEqual(new Set(highlightedNames), new Set(reason.split(";")[0].split(/ <?-\w+->? /)));
  }
});

test("a prediction is accepted with the displayed probability, and rejected only after confirmation", async (fixture) => {
  const { page, queryRows } = fixture;
  await openDisease(fixture);
  const [first, second] = await queryRows(
    `${MATCH_DISEASE} PREDICT (d)-[p:DaG]->(g) TOP 2 RETURN g.name, p.probability`,
  );
  const locatePrediction = ([name]) => page.locator("button.predicted").getByText(name, { exact: true });

  await locatePrediction(first).click();
  await page.getByRole("button", { name: "Accept" }).click();
  await locatePrediction(first).waitFor({ state: "detached" });
  assert.deepEqual(await queryRows("MATCH ()-[e {origin: 'predicted'}]->(g) RETURN g.name, e.probability"), [first]);

  await locatePrediction(second).click();
  await page.getByRole("button", { name: "Reject" }).click();
  assert.deepEqual(await queryRows("CALL rejections()"), []);
  await page.getByRole("button", { name: "Really reject?" }).click();
  await locatePrediction(second).waitFor({ state: "detached" });
  assert.deepEqual(await queryRows("CALL rejections() YIELD target RETURN target.name"), [[second[0]]]);
});

test(
  "a hub's edges are limited, and clicking their group doubles the limit",
  async ({ page, openView }) => {
    await openView("explore/0");
    await page.getByRole("button", { name: "24 of 5,000" }).click();
    await page.getByRole("button", { name: "48 of 5,000" }).waitFor();
    assert.equal((await getDrawnEdges(page, NEIGHBOURHOOD_GRAPH)).length, 48);
  },
  ["-c", "CREATE (hub) WITH hub UNWIND range(1, 5000) AS n CREATE (hub)-[:T]->()"],
);

test(
  "each view shows its empty state for an empty database",
  async ({ page, openView }) => {
    for (const [view, expectedText] of Object.entries({
      explore: "is empty",
      review: "no trained",
      models: "no model",
    })) {
      await openView(view);
      await page.getByText(expectedText).waitFor();
    }
  },
  [],
);

test(
  "a same-label edge type has one query per direction, or one if undirected",
  async ({ page, queryRows, openView }) => {
    await openView("explore");
    await findNode(page, "G101");
    const modelSelect = page.getByLabel("Model");
    await page.locator("button.predicted").first().waitFor();
    const titles = await modelSelect.locator("option").allTextContents();
    assert.deepEqual(
      titles.filter((title) => title.includes("GiG")),
      ["– GiG → Gene, by directed_model", "← GiG – Gene, by directed_model", "– GiG – Gene, by undirected_model"],
    );

    const previousPanel = await page.locator(".proposals").elementHandle();
    await modelSelect.selectOption("– GiG – Gene, by undirected_model");
    await previousPanel.waitForElementState("hidden");
    const [[topName]] = await queryRows(
      "MATCH (g {id: 'G101'}) PREDICT (g)-[p:GiG]-(h) USING undirected_model TOP 1 RETURN h.name",
    );
    await page.locator("button.predicted").getByText(topName, { exact: true }).click();
    await page.getByText("predicted by undirected_model").waitFor();
    await page.locator(".reasons button").first().waitFor();
  },
  [
    "--demo",
    "-c",
    "TRAIN MODEL directed_model FOR (:Gene)-[:GiG]->(:Gene); TRAIN MODEL undirected_model FOR (:Gene)-[:GiG]-(:Gene)",
  ],
);
