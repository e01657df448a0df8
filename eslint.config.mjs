// `./dev lint` installs ESLint outside the checkout, and says where in NODE_PATH.
import { createRequire } from "node:module";

export default [
  createRequire(import.meta.url)("@eslint/js").configs.recommended,
  {
    files: ["apps/report/page.js"],
    languageOptions: { sourceType: "script", globals: { Chart: "readonly", document: "readonly" } },
  },
];
