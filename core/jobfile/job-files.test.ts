import { expect, test } from "vitest";
import { parse } from "yaml";
import { Document } from "./document.ts";
import { readSubmission } from "./schema/job-schema.ts";

const CLEAN = `Name: "7"
Type: batch
Retry:
  Backoff: 90s
Tasks:
  - Name: main
    Engine:
      Type: wasm
      Params:
        EntryModule: m.wasm
    Resources:
      CPU: 1.5
      Memory: 512Mi
    Timeouts:
      ExecutionTimeout: 90s
`;
const tabbed = (text) => text.replace(/^( {2})+/gm, (indent) => "\t".repeat(indent.length / 2));
const asJson = (text) => JSON.stringify(parse(text), null, "\t");
const read = (text) => Document.onlyIn(text).read(readSubmission);

test.for(
  Object.entries({
    "tabs for each level": tabbed(CLEAN),
    "tabs after colons": CLEAN.replaceAll(": ", ":\t"),
    "JSON with tabs": asJson(CLEAN),
    "keys in capitals": CLEAN.replace(/\w+:/g, (key) => key.toUpperCase()),
    "a number for a name": CLEAN.replace('"7"', "7"),
    "a space before the unit": CLEAN.replace("512Mi", "512 Mi"),
    "a no-break space before the unit": CLEAN.replace("512Mi", "512\u00a0Mi"),
    "a decimal comma": CLEAN.replace("1.5", "1,5"),
    "numbers with exponents": CLEAN.replace("1.5", "1.5E+00")
      .replace("90s", "9e+1")
      .replace("Retry:", "Count: 1e+0\nRetry:"),
    "bare seconds": CLEAN.replaceAll("90s", "90"),
    "empty documents around it": `---\n# nothing\n---\n${CLEAN}---\n`,
    "PowerShell's UTF-16": Buffer.from(`\ufeff${CLEAN.replaceAll("\n", "\r\n")}`, "utf16le"),
  }),
)("a file with %s gives the same job", ([, text]) => {
  expect(read(text)).toEqual(read(CLEAN));
});

const misspelt = CLEAN.replace("Memory", "memmory");

test.for([
  [misspelt, "memmory: is not a known field", 13, 7],
  [misspelt.replaceAll("\n", "\r\n"), "memmory", 13, 7],
  [tabbed(misspelt), "memmory", 13, 4],
  [asJson(misspelt), "memmory", 18, 5],
  [`job:\n${misspelt.replace(/^/gm, "  ")}`, "memmory", 14, 9],
  [CLEAN.replace("CPU: 1.5", "cpu: 1,500"), "may mark decimals or thousands", 12, 7],
  [CLEAN.replace(/ +EntryModule.*\n/, "        Entrypoint: x\n"), "EntryModule: is missing", 9, 7],
  [`${CLEAN}type: ops\n`, "type: is given twice", 16, 1],
  [`${CLEAN}Update: {}\n`, "Update: is for a service", 16, 1],
])("mistake %# has its line and column", ([text, message, line, column]) => {
  expect(() => read(text)).toThrow(
    expect.objectContaining({
      message: expect.stringMatching(`${message}.* \\(line ${line}, column ${column}\\)`),
      place: { line, column },
    }),
  );
});
