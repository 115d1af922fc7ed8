// ESLint's settings. scripts/lint runs it from the root of the checkout.
const { readdirSync, readFileSync } = require("node:fs");
const { resolve } = require("node:path");
const js = require("@eslint/js");
const globals = require("globals");

const REPORT_SCRIPTS = "crates/report/views/src/html/script";

/** The lines of all the report's scripts, and where those of the file at `path` lie among them. */
function joinReportScripts(path) {
  const joined = { lines: [] };
  const names = readdirSync(REPORT_SCRIPTS, { recursive: true }).filter((name) => name.endsWith(".js"));
  for (const file of names.sort().map((name) => resolve(REPORT_SCRIPTS, name))) {
    const lines = readFileSync(file, "utf8").split("\n");
    if (file === path) Object.assign(joined, { before: joined.lines.length, length: lines.length });
    joined.lines.push(...lines);
  }
  return joined;
}

// The page joins its scripts into one scope. Only in that whole can a name be seen to be undefined, unused
// or declared twice, so each file is linted as part of it and gets the messages about its own lines.
const asOneScript = {
  meta: { name: "as-one-script" },
  preprocess: (_text, path) => [joinReportScripts(path).lines.join("\n")],
  postprocess([messages], path) {
    const { before, length } = joinReportScripts(path);
    return messages
      .filter(({ line }) => line > before && line <= before + length)
      .map((message) => ({
        ...message,
        line: message.line - before,
        endLine: message.endLine && message.endLine - before,
      }));
  },
};

module.exports = [
  js.configs.recommended,
  {
    ignores: [`${REPORT_SCRIPTS}/**`],
    languageOptions: { sourceType: "commonjs", globals: globals.node },
  },
  {
    files: [`${REPORT_SCRIPTS}/**/*.js`],
    processor: asOneScript,
    languageOptions: {
      sourceType: "script",
      parserOptions: { ecmaFeatures: { impliedStrict: true } },
      globals: { ...globals.browser, libraries: "readonly" },
    },
  },
];
