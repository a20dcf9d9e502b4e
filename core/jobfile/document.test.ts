import fc from "fast-check";
import { expect, test } from "vitest";
import { effort } from "../../test/support/properties.ts";
import { DunlinError } from "../base/errors.ts";
import { parseDocument } from "./document.ts";

const VALUE = { Name: "blåbær", Version: "1.10", List: ["007", "yes"], None: null };
const FORMS = {
  YAML: "Name: blåbær\nVersion: 1.10\nList: [007, yes]\nNone:\n",
  JSON: '{\n"Name": "blåbær", "Version": 1.10,\n"List": ["007", "yes"], "None": null}\n',
};
const utf16 = (text) => Buffer.from(text, "utf16le");

test.for(Object.entries(FORMS))(
  "%s reads the same however it was saved, with numbers as typed",
  ([, text]) => {
    const saved = [
      Buffer.from(text),
      Buffer.from(`\ufeff${text}`),
      Buffer.from(text.replaceAll("\n", "\r\n")),
      Buffer.from(text.replaceAll("\n", "\r")),
      utf16(`\ufeff${text}`),
      utf16(`\ufeff${text}`).swap16(),
    ];
    for (const bytes of saved) expect(parseDocument(bytes)).toEqual(VALUE);
  },
);

test("an exclamation mark inside a value is only text", () => {
  expect(parseDocument('a: "!="\nb: hi !there\nc: |\n  !x\n')).toEqual({
    a: "!=",
    b: "hi !there",
    c: "!x\n",
  });
});

test("anchors, merges and an empty last document are fine", () => {
  expect(parseDocument("---\na: &a {x: 1}\nb: {<<: *a, y: 2}\n---\n")).toEqual({
    a: { x: "1" },
    b: { x: "1", y: "2" },
  });
});

test.for([
  ['{"a": 1,\n "b" 2}', /JSON is broken: colon expected \(line 2, column 6/],
  ['{"a": 01}', /JSON is broken/],
  ["a: 1\na: 2", /Map keys must be unique \(line 2, column 1/],
  ["a: 1\n---\nb: 2", /2 YAML documents.*line 3/],
  ['{"a": 1}\n---\n{"b": 2}', /2 YAML documents/],
  ['{"a": [1,\n]}', /value expected \(line 2, column 1/],
  ['{"a": 1,\n "a": 2}', /"a" is given twice \(line 2, column 2/],
  [`{"a": "${"x".repeat(2e6)}",\n "a": 2}`, /"a" is given twice \(line 2, column 2/],
  [`{"a": ${" ".repeat(5e6)}`, /escapes and repeated blanks/],
  [`{"a": "${"\\n".repeat(5e6)}"}`, /escapes and repeated blanks/],
  [`{"a": ${"[".repeat(1e5)}`, /nested more than/],
  [`{"a": [${Array(30_000).fill("null")}]}`, /more than 50000/],
  ['{"a": 1} // note', /invalid comment token/],
  ["a: 1\nb: {version: 1,5}", /ends a value at a comma \(line 2, column 15/],
  ["a:\n  b:\n\tc: 1\n", /depends on their width \(line 3, column 1/],
  ["a:\n\tb: |\n\t\tall:\n\t\t\tmake\n", /depends on their width/],
  ["a:\n  Operator: !=\n", /takes "!=" for a tag \(line 2, column 13/],
  ["Env: {PW: !secret abc}", /takes "!secret"/],
  [`a: &a ${"x".repeat(1e6)}\nb: [${Array(60).fill("*a")}]`, /more than 8 MiB/],
  [`a: |\n${" x\n".repeat(200_000)}`, /120000 lines/],
  ["a: *missing", /aliases can't be expanded/],
  ["a: &a [*a]", /nested more than/],
  [Buffer.from([0x61, 0x3a, 0x20, 0xe5]), /not UTF-8.*line 1, column 4/],
])("document %# is refused with its cause", ([text, message]) => {
  expect(() => parseDocument(text)).toThrow(message);
});

test("a JSON key named __proto__ is an ordinary key", () => {
  expect(Object.keys(parseDocument('{"__proto__": {"a": 1}}'))).toEqual(["__proto__"]);
});

test("JSON's strings come through whatever they hold", () => {
  const tricky = fc.string({ unit: fc.constantFrom('"', "\\", "1", "[", "{", ",", "\n", "a") });
  fc.assert(
    fc.property(
      tricky,
      tricky,
      (a, b) =>
        void expect(parseDocument(JSON.stringify({ k: [a, 5, b] }))).toEqual({ k: [a, "5", b] }),
    ),
  );
});

test("any text gives a value or an error with a hint", () => {
  const soup = fc.string({
    unit: fc.constantFrom(..."{}[]:,-?&*!|>#%\"' \n\ta1<", "---\n", "!!binary ", "<<: "),
    maxLength: 40,
  });
  const parses = (text) => {
    try {
      parseDocument(text);
    } catch (error) {
      expect(error).toBeInstanceOf(DunlinError);
    }
  };
  fc.assert(fc.property(soup, parses), effort(30));
});
