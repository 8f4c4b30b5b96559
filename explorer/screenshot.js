// Takes the screenshot in docs/, using the demo database.

import { findNode, launchBrowser, startExplorer } from "./tests/support.js";

const RENDER_DELAY_MS = 500;

const [explorer, browser] = await Promise.all([startExplorer(["--demo"]), launchBrowser()]);
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
  await page.goto(explorer.url);
  await findNode(page, "drift ataxia");
  await page.locator("button.mined").first().waitFor();
  await page.locator("button.predicted").first().click();
  await page.locator(".reasons").waitFor();
  await page.waitForTimeout(RENDER_DELAY_MS);
  await page.screenshot({ path: "../docs/explorer.png" });
} finally {
  await Promise.all([browser.close(), explorer.stop()]);
}
