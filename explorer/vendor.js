// Copies the libraries' distribution files and licences to web/vendor, so that building Surmise needs no Node.js.
// To upgrade one: npm install --save-dev --save-exact NAME@latest && npm run vendor

import { copyFileSync, readFileSync, readdirSync, writeFileSync } from "node:fs";

const FILES = { "chart.js": "chart.umd.min.js", codejar: "codejar.js", cytoscape: "cytoscape.esm.min.mjs" };
const BUNDLED_IN_CHART_JS = "@kurkle/color";

function formatLicence(name) {
  const readPackageFile = (file) => readFileSync(`node_modules/${name}/${file}`, "utf8");
  const file = readdirSync(`node_modules/${name}`).find((file) => file.startsWith("LICENSE"));
  return `== ${name} ${JSON.parse(readPackageFile("package.json")).version} ==\n\n${readPackageFile(file).trim()}\n`;
}

for (const [name, file] of Object.entries(FILES)) {
  copyFileSync(`node_modules/${name}/dist/${file}`, `web/vendor/${file}`);
}
writeFileSync("web/vendor/LICENSES.txt", [...Object.keys(FILES), BUNDLED_IN_CHART_JS].map(formatLicence).join("\n"));
