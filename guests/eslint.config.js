import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: { console: "readonly", TextDecoder: "readonly", TextEncoder: "readonly" } },
    rules: { eqeqeq: "error", "prefer-const": "error", "max-len": ["error", 120] },
  },
];
