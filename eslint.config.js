import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".tools"] },
  js.configs.recommended,
  { files: ["crates/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**/*.js"], languageOptions: { globals: globals.node } },
];
