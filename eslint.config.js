import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["target", ".tools", "examples/typescript/dist", "examples/typescript/usher.d.ts"] },
  js.configs.recommended,
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["examples/**/*.ts"] })),
  { files: ["crates/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**/*.js", "bench/**/*.js"], languageOptions: { globals: globals.node } },
];
