// The ESLint rules for the whole repository. `make lint` runs ESLint from its root.

import js from "@eslint/js";
import html from "eslint-plugin-html";
import globals from "globals";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["build/", "debian/", "var/", "clients/js/dist/"] },
  js.configs.recommended,
  { rules: { "eqeqeq": ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  {
    files: ["admin/web/**/*.js", "**/*.html"],
    plugins: { html },
    languageOptions: { globals: globals.browser },
  },
  {
    files: ["**/*.{js,mjs}"],
    ignores: ["admin/web/**"],
    languageOptions: { globals: globals.nodeBuiltin },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: process.cwd() } },
    rules: { "@typescript-eslint/explicit-module-boundary-types": "error" },
  },
);
