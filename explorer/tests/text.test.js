// Stored text is never interpreted as HTML, nor as syntax in the statements that the explorer generates.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setUpBrowserTests, findNode, runQuery } from "./support.js";

const test = setUpBrowserTests();
const SPECIAL_CHARACTERS = "<img src=x> `' \"";
const makeIdentifier = (prefix) => "`" + `${prefix}${SPECIAL_CHARACTERS}`.replaceAll("`", "``") + "`";
const SENTENCE = `😀😀 <b>Look</b>: variants in gene1 are associated with illness9 ${SPECIAL_CHARACTERS}`;

const tempDirectory = mkdtempSync(join(tmpdir(), "surmise-"));
after(() => rmSync(tempDirectory, { recursive: true }));
const articlesPath = join(tempDirectory, "articles.tsv");
writeFileSync(articlesPath, `id\ttext\n<i>1</i>\t${SENTENCE}\n2\tWe did not study gene2 or illness3.\n`);

const PATTERN = `(:${makeIdentifier("D")})-[:${makeIdentifier("T")}]->(:${makeIdentifier("G")})`;
const SCRIPT = `
  UNWIND range(0, 29) AS n
  CREATE (:${makeIdentifier("D")} {name: 'illness' + toString(n), n: n, ${makeIdentifier("key")}: $special}),
    (:${makeIdentifier("G")} {name: 'gene' + toString(n), n: n});
  MATCH (d:${makeIdentifier("D")}), (g:${makeIdentifier("G")}) WHERE d.n % 3 = g.n % 3 AND (d.n + 2 * g.n) % 4 > 0
  CREATE (d)-[:${makeIdentifier("T")}]->(g);
  MATCH (d {name: 'illness0'}) SET d.name = 'first' + $special;
  TRAIN MODEL ${makeIdentifier("m")} FOR ${PATTERN};
  IMPORT ARTICLES FROM $articles;
  CREATE EXTRACTOR ${makeIdentifier("x")} FOR ${PATTERN} OPTIONS {rules: 'associates'};
  TRAIN EXTRACTOR ${makeIdentifier("x")} OPTIONS {classifier: 'none', cutoff: 0.01}`;

test(
  "markup and quotes in names, labels, types and sentences are displayed literally",
  async ({ page, queryRows, openView }) => {
    const getParentHtml = (elements) => elements.map((element) => element.parentNode.outerHTML);
    const assertNoInjectedElements = async () =>
      assert.deepEqual(await page.locator("main :is(img, b, i)").evaluateAll(getParentHtml), []);
    await openView("explore");
    await findNode(page, SPECIAL_CHARACTERS);
    await page.locator(".summary h2", { hasText: `first${SPECIAL_CHARACTERS}` }).waitFor();
    await page.locator(".inspector dt", { hasText: `key${SPECIAL_CHARACTERS}` }).waitFor();
    await page.locator("button.predicted").first().click();
    await page
      .locator(".reasons button", { hasText: `-T${SPECIAL_CHARACTERS}->` })
      .first()
      .waitFor();
    await assertNoInjectedElements();

    await openView("review");
    await page.getByRole("button", { name: "illness9" }).click();
    await page.getByText(SENTENCE).waitFor();
    assert.deepEqual(await page.locator(".card mark").allTextContents(), ["gene1", "illness9"]);
    await page.keyboard.type("ya");
    await page.locator(".review .list .badge.accepted").waitFor();
    assert.deepEqual(await queryRows("MATCH ()-[e {origin: 'mined'}]->() RETURN type(e), e.probability"), [
      [`T${SPECIAL_CHARACTERS}`, 1],
    ]);

    await openView("models");
    await page.locator(".page h2", { hasText: `m${SPECIAL_CHARACTERS}` }).waitFor();
    await openView("query");
    await runQuery(page, "RETURN '<b>cell</b>' AS `<i>column</i>`, {kind: 'node', id: 1} AS map");
    await page.getByRole("cell", { name: "<b>cell</b>" }).waitFor();
    await page.locator(".token-text", { hasText: "<b>cell</b>" }).waitFor();
    assert.equal(await page.locator(".query td a").count(), 0);
    await assertNoInjectedElements();
  },
  ["--param", `special=${SPECIAL_CHARACTERS}`, "--param", `articles=${articlesPath}`, "-c", SCRIPT],
);
