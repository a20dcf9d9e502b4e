import { expect, test } from "vitest";
import { Document } from "../../core/jobfile/document.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { JobTemplate } from "./job-template.ts";
import { parseVariables, selectEnvironment } from "./template-variables.ts";

function documentOf(source, variables = {}) {
  const template = new JobTemplate(new Map(Object.entries(variables)));
  return Document.allIn(source, (text) => template.parse(text))[0];
}
const filled = (source, variables) => documentOf(source, variables).value;

function problemsIn(action) {
  try {
    action();
  } catch ({ problems }) {
    return problems.map(({ place, message }) => `${place.line}:${place.column} ${message}`);
  }
  return [];
}

test.for([
  "plain",
  "",
  "null",
  "1.10",
  `it's "quoted" \\n $& # no comment`,
  "two\nlines\n",
  "x\nType: daemon\n---\n",
  "[a, b]",
  "*alias: {a: b}",
  "{{.other}} \ufdd00\ufdd1",
])("the value %j stays that text wherever it is put", (v) => {
  const yaml = `
bare: {{.v}}
within: a {{ .v }} b
single: '{{.v}}'
double: "{{.v}}{{.v}}"
flow: [{{.v}}, {key: {{.v}}}]
block: |
  echo {{.v}}
key{{.v}}: 1
`;
  expect(filled(yaml, { v })).toEqual({
    bare: v,
    within: `a ${v} b`,
    single: v,
    double: v + v,
    flow: [v, { key: v }],
    block: `echo ${v}\n`,
    [`key${v}`]: "1",
  });
  expect(filled('{\n\t"bare": {{.v}},\n\t"text":"\\u00f8 {{.v}}"\n}', { v })).toEqual({
    bare: v,
    text: `ø ${v}`,
  });
});

test.for([
  ['{{or (index . "start-time") "-5m"}}', {}, "-5m"],
  ['{{or (index . "start-time") "-5m"}}', { "start-time": "" }, "-5m"],
  ['{{or (index . "start-time") "-5m"}}', { "start-time": "1h" }, "1h"],
  ['{{or (index . "a") ""}}', {}, ""],
  ['{{ or .a .b "c: }} \\"#" }}', {}, 'c: }} "#'],
  ["{{or .a .b `\\d`}}", { b: "second" }, "second"],
  ['{{index . "a b"}}', { "a b": "x" }, "x"],
  ["{{.størrelse}}", { størrelse: "x" }, "x"],
  ["{{{.a}}}", { a: "HOME" }, "{HOME}"],
  ["{{`{{.State.Status}}`}} {{.a}}", { a: "x" }, "{{.State.Status}} x"],
  ['{{"{{"}}.Names}}', {}, "{{.Names}}"],
  [`f'{{"k": "{{.a}}"}}'`, { a: "x" }, `f'{{"k": "x"}}'`],
])("%s with %j gives %j", ([source, variables, value]) => {
  expect(filled(`a: |-\n  ${source}\n`, variables)).toEqual({ a: value });
});

test("braces without a leading dot are left as they are", () => {
  const a = '{{ node.name }} {{labels.site}} {{x}} {{"k": 1}} {{ opacity: .5 }} $X {{ {{}}';
  expect(filled(`a: '${a} {{.b}}'`, { b: "1" })).toEqual({ a: `${a} 1` });
});

test("a comment needs no values, but a script's comment is part of the script", () => {
  expect(filled("# -V {{.a}} {{if .b}}\nc: 1 # {{.d}}")).toEqual({ c: "1" });
  expect(problemsIn(() => filled("c: |\n  # {{.d}}"))).toEqual(["2:5 The variable d has no value"]);
});

test("every unfilled variable of every document is named with its line", () => {
  const names = [..."abcdefg"];
  const source = `${names.map((name) => `${name}: {{.${name}}}\n`).join("")}---\nh: {{index . "h-1"}}`;
  expect(problemsIn(() => filled(source, { a: "1" }))).toEqual([
    ...names.slice(1).map((name, at) => `${at + 2}:4 The variable ${name} has no value`),
    "9:4 The variable h-1 has no value",
  ]);
  expect(() => filled(source)).toThrow("h-1 has no value (line 9, column 4)");
  expect(() => filled("a: {{.constructor}}")).toThrow("constructor has no value");
});

test.for([
  "{{.State.Status}}",
  "{{json .}}",
  "{{.a | printf `%q`}}",
  "{{- .a -}}",
  "{{$.a}}",
  "{{.start-time}}",
  "{{/* note */}}",
  "{{.a}",
  "{ { .a } }",
  '{{or .a "\\d"}}',
  '{{or (index . \\"a\\") \\"b\\"}}',
  '{{index . \\"a\\"}}',
  '{{or (index . "a) "b"}}',
  '{{or .a "b"}',
])("%s is refused", (source) => {
  expect(problemsIn(() => filled(`a: x ${source}`, { a: "1" }))).toEqual([
    `1:6 ${source} is not a supported placeholder`,
  ]);
});

test("a condition on a line of its own is named, rather than the YAML that it breaks", () => {
  expect(problemsIn(() => filled("a: 1\n{{if .b}}\nc: 2\n{{end}}\n"))).toEqual([
    "2:1 {{if .b}} is not a supported placeholder",
  ]);
});

test("keys that become equal are refused", () => {
  expect(() => filled("a: 1\n{{.k}}: 2", { k: "a" })).toThrow('"a" is given twice');
});

test("a later mistake keeps its line and column, however long a value is", () => {
  const source = "Name: {{.a}}\nMeta: {b: {{.b}}}\nRetry: {Backoff: {{.c}}, Atempts: 1}\n";
  const document = documentOf(source, { a: "job", b: "1\n2\n3", c: "1000000s" });
  expect(problemsIn(() => document.read(readSubmission))).toContain(
    "3:26 Retry.Atempts: is not a known field",
  );
});

test.for([
  [["a=1,b=2", "a=3"], { a: "3", b: "2" }],
  [
    ["q=SELECT a, b FROM t WHERE c='x,y' AND d=1"],
    { q: "SELECT a, b FROM t WHERE c='x,y' AND d=1" },
  ],
  [['"q=a=1,b=""2""",r=,"s=3"'], { q: 'a=1,b="2"', r: "", s: "3" }],
  [['script=echo "a"\necho "b"', "key=YQ=="], { script: 'echo "a"\necho "b"', key: "YQ==" }],
])("-V reads %j", ([flagValues, variables]) => {
  expect(Object.fromEntries(parseVariables(flagValues))).toEqual(variables);
});

test("-V needs a name and a value", () => {
  for (const wrong of ["site", "=oslo"])
    expect(() => parseVariables([wrong])).toThrow("is not NAME=VALUE");
});

test("-E selects the names that one of its patterns matches anywhere", () => {
  const names = (patterns) => [
    ...selectEnvironment(patterns, { APP_A: "", MY_APP: "", B: "" }).keys(),
  ];
  expect([[""], ["*"], ["APP"], ["^APP|B"], ["^APP", "B"]].map(names)).toEqual([
    [],
    ["APP_A", "MY_APP", "B"],
    ["APP_A", "MY_APP"],
    ["APP_A", "B"],
    ["APP_A", "B"],
  ]);
  expect(() => names(["("])).toThrow("is not a regular expression");
});
