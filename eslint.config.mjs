// `./dev lint` installs ESLint outside the checkout, and says where in NODE_PATH.
import { createRequire } from "node:module";

const browser = ["Chart", "Option", "document", "fetch", "location", "requestAnimationFrame", "setTimeout"];

export default [
  createRequire(import.meta.url)("@eslint/js").configs.recommended,
  {
    files: ["apps/report/page.js", "apps/watch/watch.js"],
    languageOptions: { sourceType: "script", globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) },
  },
];
