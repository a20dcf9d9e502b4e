import fc from "fast-check";
import { expect, test } from "vitest";
import { placeInFile, splitJobs } from "./split-jobs.ts";

const jobsIn = (text) => [...splitJobs(text)].filter(Boolean);
const textsIn = (text) => jobsIn(text).map((job) => job.text.trim());

test("any JSON objects come back, in each of the ways to list them", () => {
  const objects = fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 3 })), {
    minLength: 1,
  });
  fc.assert(
    fc.property(objects, fc.constantFrom(0, 2), (values, indent) => {
      const each = values.map((value) => JSON.stringify(value, null, indent));
      const lists = ["\n", "\r\n\r\n", "\n---\n", "\n\ufeff"].map((between) => each.join(between));
      for (const text of [...lists, JSON.stringify(values, null, indent)])
        expect(textsIn(text).map((job) => JSON.parse(job))).toEqual(
          each.map((job) => JSON.parse(job)),
        );
    }),
  );
});

test("a YAML document with nothing in it is no job, and dashes within one do not split it", () => {
  const text = "%YAML 1.2\n---\na: |\n  ---\n---x: 1\n---\n# none\n\n--- {b: 2}\n---\n";
  expect(textsIn(text)).toEqual(["a: |\n  ---\n---x: 1", "{b: 2}"]);
});

test("a broken line does not take the next one with it", () => {
  expect(textsIn('{"a": {"b\nnonsense\n{"c": 1}\n')).toEqual(['{"a": {"b', "nonsense", '{"c": 1}']);
});

test("a Unicode line separator in a string does not split a job", () => {
  const jobs = ["a\u2028b", "a\u2029--- b"].map((text) => JSON.stringify({ text }));
  for (const between of ["\n", "\n---\n"]) expect(textsIn(jobs.join(between))).toEqual(jobs);
});

test("an array may be empty, but must end where the text does", () => {
  expect(textsIn(" [ ]\n")).toEqual([]);
  for (const text of ['[{"a": 1}, {"b"', '[{"a": "]}]', "[{}]\n[{}]", "[{}}"])
    expect(() => jobsIn(text), text).toThrow("the array of jobs");
});

test("a position in a job is one in the file", () => {
  const [, second] = jobsIn('\n[{"a": 1},\n\n {"b": 2}, {"c":\n 3}]').slice(1);
  expect(placeInFile(second, { line: 1, column: 2 })).toEqual({ line: 4, column: 12 });
  expect(placeInFile(second, { line: 2, column: 2 })).toEqual({ line: 5, column: 2 });
});
