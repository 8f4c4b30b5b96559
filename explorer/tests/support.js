// Starts the real command on the demo's database, and opens its explorer in Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const ROW_LIMIT = 1000;
const SURMISE = process.env.SURMISE ?? fileURLToPath(new URL("../../target/release/surmise", import.meta.url));

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export async function startExplorer(flags) {
  const child = spawn(SURMISE, [...flags, "--ui"], { stdio: ["ignore", "ignore", "pipe"] });
  const stderrLines = [];
  for await (const line of createInterface({ input: child.stderr })) {
    stderrLines.push(line);
    const [url] = line.match(/http:\S+/) ?? [];
    if (url) return { url, stop: () => child.kill("SIGINT") && once(child, "exit") };
  }
  throw new Error(`surmise exited before printing its URL:\n${stderrLines.join("\n")}`);
}

/** Returns a function like `test`. Each test gets its own database and page. */
export function setUpBrowserTests() {
  let browser;
  before(async () => (browser = await launchBrowser()));
  after(() => browser.close());

  return (name, body, flags = ["--demo"]) =>
    test(name, async (context) => {
      const { url, stop } = await startExplorer(flags);
      const page = await browser.newPage({ viewport: { width: 1360, height: 800 } });
      context.after(async () => assert.deepEqual(await page.close().then(stop), [0, null]));
      const errors = [];
      page.on("pageerror", (error) => errors.push(error.message));
      page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
      page.on(
        "request",
        (request) => request.url().startsWith(url) || errors.push(`unexpected request to ${request.url()}`),
      );

      async function queryRows(text) {
        const body = JSON.stringify({ action: "query", job: "test", text, parameters: {}, limit: ROW_LIMIT });
        const response = await (await fetch(`${url}api`, { method: "POST", body })).json();
        return response.rows ?? assert.fail(response.error);
      }
      await body({ page, queryRows, openView: (view) => page.goto(`${url}#${view}`) });
      assert.deepEqual([...errors, ...(await page.locator("#alert:visible").allTextContents())], []);
    });
}

/** Returns the edges that are drawn in the container `selector`, with their page coordinates. */
export function getDrawnEdges(page, selector) {
  return page.locator(selector).evaluate((container) => {
    if (container._cyreg.cy.destroyed()) throw new Error("the Cytoscape instance is destroyed");
    const bounds = container.getBoundingClientRect();
    return container._cyreg.cy.edges().map((edge) => ({
      endpoints: [edge.source().data("name"), edge.target().data("name")],
      lineStyle: edge.style("line-style"),
      faded: edge.hasClass("faded"),
      x: bounds.x + edge.renderedMidpoint().x,
      y: bounds.y + edge.renderedMidpoint().y,
    }));
  });
}

export async function findNode(page, text) {
  await page.getByLabel("Search").fill(text);
  await page.keyboard.press("Enter");
}

export async function runQuery(page, text) {
  await page.getByRole("textbox", { name: "Query" }).fill(text);
  await page.keyboard.press("Control+Enter");
}
