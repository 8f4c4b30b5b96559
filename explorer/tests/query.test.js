import assert from "node:assert/strict";
import { setUpBrowserTests, getDrawnEdges, runQuery } from "./support.js";

const test = setUpBrowserTests();

async function readCells(page) {
  await page.locator(".query td").first().waitFor();
  return page.locator(".query td").allTextContents();
}

test("a typed query is highlighted, completed and run", async ({ page, openView }) => {
  await openView("query");
  await page.getByRole("textbox", { name: "Query" }).click();
  await page.keyboard.press("Control+A");
  await page.keyboard.type("MATCH (d:Dis");
  await page.keyboard.press("Tab");
  await page.locator(".token-label", { hasText: "Disease" }).waitFor();
  await page.keyboard.type(") // all\nRETURN count(d), 9007199254740993, 1 / 0.0", { delay: 10 });
  await page.keyboard.press("Control+Enter");
  assert.deepEqual(await readCells(page), ["24", "9007199254740993", "Infinity"]);
});

test("returned edges are drawn with their endpoints", async ({ page, openView }) => {
  await openView("query");
  await runQuery(
    page,
    "MATCH (d {id: 'D1'})-[e:DaG]->() // stored\nWITH d, e LIMIT 1\nPREDICT (d)-[p:DaG]->() TOP 2 RETURN e, p",
  );
  await page.getByRole("button", { name: "Graph" }).click();
  await page.locator(".query canvas").first().waitFor();
  const edges = await getDrawnEdges(page, ".query .graph");
  assert.deepEqual(
    edges.map((edge) => edge.lineStyle),
    ["solid", "dashed", "dashed"],
  );
});

test("a long result is truncated, an error shows its location, and Stop cancels a statement", async ({
  page,
  openView,
}) => {
  await openView("query");
  await runQuery(page, "UNWIND range(1, 1000000000000) AS n RETURN n");
  await page.getByText("There are more rows").waitFor();
  assert.equal((await readCells(page)).length, 1000);

  await runQuery(page, "RETURN 1 +");
  await page.getByText("line 1, column 11").waitFor();

  await runQuery(page, "TRAIN MODEL slow OPTIONS {epochs: 100000}");
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByText("was cancelled").waitFor();
});
