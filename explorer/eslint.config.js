import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

// Chart.js is loaded by a script tag. Tests use it in callbacks that run in the page.
const chartGlobals = { Chart: "readonly" };

export default defineConfig([
  globalIgnores(["web/vendor/"]),
  js.configs.recommended,
  {
    rules: {
      curly: ["error", "multi-line"],
      eqeqeq: ["error", "smart"],
      "prefer-const": ["error", { destructuring: "all" }],
    },
  },
  { files: ["web/**"], languageOptions: { globals: { ...globals.browser, ...chartGlobals } } },
  { files: ["*.js", "tests/**"], languageOptions: { globals: { ...globals.nodeBuiltin, ...chartGlobals } } },
]);
