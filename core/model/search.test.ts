import { expect, test } from "vitest";
import { parseSearch, searchForLabel } from "./search.ts";

const ITEMS = [
  { name: "report-1", id: "j-1f00", labels: { team: "red", Cores: "4", GPU: "nvidia", gpu: "a" } },
  { name: "report-2", id: "j-2e00", labels: { team: "Red", Cores: "1" } },
  { name: "Hello (1)", labels: { team: "blue", note: 'say "a, b"' } },
  { name: "made in (2020)", labels: {} },
  { name: "a>b", labels: { "Job type": "demo", størrelse: "stor", "app:tier": "web" } },
];
const found = (text) => ITEMS.filter(parseSearch(text)).map(({ name }) => name);

test.each([
  ["", ITEMS.map(({ name }) => name)],
  ["gpu", ["report-1"]],
  ["nvid", ["report-1"]],
  ["j-2e", ["report-2"]],
  ["cores>1", ["report-1"]],
  ["CORES < 2", ["report-2"]],
  ["team=red", ["report-1", "report-2"]],
  ["report-1 team=red", ["report-1"]],
  ["team = red, !gpu", ["report-2"]],
  ["team!=red hello", ["Hello (1)"]],
  ["team in (blue, green) (1)", ["Hello (1)"]],
  ["report gpu=nvidia gpu=a", ["report-1"]],
  ["report gpu!=a", ["report-2"]],
  ["hello (1)", ["Hello (1)"]],
  ["hello (", ["Hello (1)"]],
  ["made in (2020)", ["made in (2020)"]],
  ['"a>b"', ["a>b"]],
  [searchForLabel("Job type", "demo"), ["a>b"]],
  ["Størrelse=stor app:tier=web", ["a>b"]],
  ["constructor=x", []],
  [searchForLabel("note", 'say "a, b"'), ["Hello (1)"]],
])("the search %j finds %j", (text, names) => {
  expect(found(text)).toEqual(names);
});

test("an incomplete selector and too many terms are refused", () => {
  expect(() => parseSearch("pi site in (")).toThrow('"site in (" is not a label selector');
  expect(() => parseSearch("cores>many")).toThrow("is not a label selector");
  expect(() => parseSearch("a ".repeat(33))).toThrow("at most 32 terms");
});
