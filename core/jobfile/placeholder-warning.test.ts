import { expect, test } from "vitest";
import { placeholderWarnings, withoutPlaceholderWarning } from "./placeholder-warning.ts";

test.for([
  "{{.password}}",
  "{{ .password }}",
  "{{- .password -}}",
  '{{index . "db-password"}}',
  '{{or (index . "password") "none"}}',
  '{{or .password "none"}}',
  "{{if .debug}}",
])("%s is named with its field", (placeholder) => {
  expect(placeholderWarnings({ Tasks: [{ Env: { PASS: `a ${placeholder} b` } }] })).toEqual([
    expect.stringContaining(`The job has ${placeholder} in Tasks[0].Env.PASS. `),
  ]);
});

test("other programs' braces get no warning", () => {
  const texts = ["{{ node.name }}", '{{"k": 1}}', "{{ opacity: .5 }}", "{nodeName}", "{.a}"];
  expect(placeholderWarnings({ texts, Count: 1, Gang: undefined })).toEqual([]);
});

test("one warning covers keys and values, and counts those past the third", () => {
  const warnings = placeholderWarnings({ Labels: { "{{.k}}": "" }, A: Array(5).fill("{{.a}}") });
  expect(warnings).toEqual([
    expect.stringContaining("{{.k}} in Labels, {{.a}} in A[0], {{.a}} in A[1] and 3 more. "),
  ]);
  const reworded = "In other words. [UnfilledPlaceholder]";
  expect(withoutPlaceholderWarning(["Another.", reworded, ...warnings])).toEqual(["Another."]);
});
