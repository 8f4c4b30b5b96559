import assert from "node:assert/strict";
import { setUpBrowserTests } from "./support.js";

const test = setUpBrowserTests();
const LABELS_QUERY =
  "CALL candidates('dag') YIELD text, label WHERE label IS NOT NULL RETURN text, label ORDER BY label DESC";
const DECISIONS_QUERY = `MATCH (d)-[e {reviewed: true}]->(g) RETURN 'accepted' AS decision, d.name AS d, g.name AS g
  UNION CALL rejections() YIELD source, target RETURN 'rejected' AS decision, source.name AS d, target.name AS g`;

test("mined edges are accepted, rejected and labelled from the keyboard", async ({ page, queryRows, openView }) => {
  const mined = await queryRows("EXTRACT (d)-[e:DaG]->(g) WHERE NOT e.known RETURN d.name, g.name, e.evidence[0].text");
  const [first, second, third, fourth] = mined;
  await openView("review");
  assert.equal(await page.locator(".card .sentence").first().textContent(), first[2]);
  assert.equal(await page.locator(".card mark.source").first().textContent(), first[0]);
  assert.equal(await page.locator(".card mark.target").first().textContent(), first[1]);

  // A single `r` rejects nothing, and `u` undoes the last acceptance.
  await page.keyboard.type("arrryjaun");
  await page.getByText("labelled false").waitFor();
  assert.deepEqual(await queryRows(DECISIONS_QUERY), [
    ["accepted", first[0], first[1]],
    ["rejected", second[0], second[1]],
  ]);
  assert.deepEqual(await queryRows(LABELS_QUERY), [
    [third[2], true],
    [fourth[2], false],
  ]);
});

test("the least certain sentences are labelled in sequence, across pages", async ({ page, queryRows, openView }) => {
  const [[mostUncertainText]] = await queryRows("CALL candidates_to_label('dag', 1) YIELD text RETURN text");
  await openView("review");
  await page.locator(".card .sentence").first().waitFor();
  await page.getByLabel("Queue").selectOption("Least certain sentences");
  await page.keyboard.type("y" + "n".repeat(54));
  await page.getByText(/^55 of/).waitFor();
  const labels = await queryRows(LABELS_QUERY);
  assert.deepEqual([labels.length, labels[0]], [55, [mostUncertainText, true]]);
});

const UNDIRECTED_EXTRACTOR_SCRIPT = `
  DROP EXTRACTOR dag;
  CREATE EXTRACTOR pairs FOR (:Gene)-[:NEAR]-(:Disease);
  CREATE RULE pairs.near VOTE true WHEN distance < 6; CREATE RULE pairs.far VOTE false WHEN distance > 5;
  TRAIN EXTRACTOR pairs`;

test(
  "an undirected edge is labelled and accepted, and the acceptance is undone",
  async ({ page, queryRows, openView }) => {
    const queryStoredEdges = () => queryRows("MATCH ()-[e:NEAR]->() RETURN e.probability");
    await openView("review");
    await page.locator(".card .sentence").first().waitFor();
    await page.keyboard.type("ya");
    await page.locator(".badge.accepted").waitFor();
    assert.deepEqual(await queryStoredEdges(), [[1]]);
    await page.keyboard.type("u");
    await page.getByText(/^0 of/).waitFor();
    assert.deepEqual(await queryStoredEdges(), []);
  },
  ["--demo", "-c", UNDIRECTED_EXTRACTOR_SCRIPT],
);
