import { expect, test } from "vitest";
import { matchesAll, parseConstraint, parseSelector } from "../../model/selectors.ts";
import { parseDocument } from "../document.ts";
import { readSubmission } from "./job-schema.ts";

const docker = (Params = {}) => ({ Type: "docker", Params: { Image: "busybox", ...Params } });
const wasm = (Params = {}) => ({ Type: "wasm", Params: { EntryModule: "a.wasm", ...Params } });
const s3 = (Params) => [
  { Target: "/in", Source: { Type: "S3", Params: { Bucket: "logs", ...Params } } },
];
const read = (task = {}, job = {}) =>
  readSubmission({ Type: "batch", Tasks: [{ Name: "main", Engine: docker(), ...task }], ...job });

test.for([
  ["Annotations", { annotations: { "a.io/b": "1" } }, {}],
  ["Engine.Params.Meta", { Engine: docker({ meta: { "Task goal": "x" } }) }, {}],
  [
    "Publisher.Params.TargetPath",
    { Publisher: { type: "Local", params: { TargetPath: "/a" } } },
    {},
  ],
  [
    "InputSources[0].Source.Params.Filter",
    { InputSources: s3({ Key: "a.log", Filter: ".*" }) },
    { InputSources: s3({ Key: "a.log" }) },
  ],
])("%s has no effect in Bacalhau, and is dropped with a warning", ([field, given, meant]) => {
  const before = structuredClone(given);
  const { spec, warnings } = read(given);
  expect(spec).toEqual(read(meant).spec);
  expect(warnings).toEqual([expect.stringContaining(`Tasks[0].${field} has no effect`)]);
  expect(given).toEqual(before);
});

test("a filter on a prefix stays", () => {
  const { spec, warnings } = read({ InputSources: s3({ key: "logs/", filter: "csv$" }) });
  expect(spec.Tasks[0].InputSources[0].Source.Params.Filter).toBe("csv$");
  expect(warnings).toEqual([]);
});

test.for([
  [{ Constraits: [] }, "Use one of"],
  [{ Inputs: [] }, "Did you mean InputSources?"],
  [{ outputs: [] }, "Did you mean ResultPaths?"],
  [{ ResourcesConfig: { GPU: "1" } }, "Did you mean Resources?"],
  [{ Publisher: { Type: "local", Params: { TargetPth: "/a" } } }, "Keep"],
  [{ Publisher: { Type: "ipfs", Params: { TargetPath: "/a" } } }, "Nothing is expected"],
])("the mistake in %j stays an error", ([task, hint]) => {
  expect(() => read(task)).toThrow(
    expect.objectContaining({
      message: expect.stringContaining("is not a known field"),
      hint: expect.stringContaining(hint),
    }),
  );
});

test.for([docker, wasm])("an entry without a value is an empty argument", (engine) => {
  const Parameters = parseDocument("- --since\n-\n- ''\n");
  const { spec, warnings } = read({ Engine: engine({ Parameters }) });
  expect(spec.Tasks[0].Engine.Params.Parameters).toEqual(["--since", "", ""]);
  expect(warnings).toEqual([expect.stringContaining("Parameters[1] has no value")]);
});

test("a variable's name is passed on as written, with a warning if it ends in a space", () => {
  const EnvironmentVariables = ["cluster.mode=a = b", "USER = root"];
  const { spec, warnings } = read({ Engine: docker({ EnvironmentVariables }) });
  expect(spec.Tasks[0].Engine.Params.EnvironmentVariables).toEqual(EnvironmentVariables);
  expect(warnings).toEqual([expect.stringContaining("EnvironmentVariables[1] has a space")]);
  for (const wrong of ["USER", "=root", "DUNLIN_A.B=1"])
    expect(() => read({ Engine: docker({ EnvironmentVariables: [wrong] }) })).toThrow("NAME=value");
});

const resultsNamed = (...names) =>
  read({ ResultPaths: names.map((Name, index) => ({ Name, Path: `/out${index}` })) });

test.for(["/outputs", "outputs/", "./outputs", " //outputs/. "])(
  "the result %j is outputs",
  (name) => {
    expect(resultsNamed(name).spec.Tasks[0].ResultPaths[0].Name).toBe("outputs");
  },
);

test.for(["/", "/..", "../a", "a/../b", "a/b", "/stdout", "\\a", "/ a"])(
  "a result can't be named %j",
  (name) => {
    expect(() => resultsNamed(name)).toThrow("is not a name for a result directory");
  },
);

test("two results can't have names that differ only in slashes", () => {
  expect(() => resultsNamed("/a", "a")).toThrow("is used twice");
});

test("a key may have spaces, and a selector puts such a key in quotes", () => {
  const Labels = { "Job type": "demo", 'a, "b" (c': "1", team: "red" };
  const Meta = { "Job purpose": "x" };
  const { spec } = read({ Meta }, { Labels, Meta });
  expect([spec.Labels, spec.Meta, spec.Tasks[0].Meta]).toEqual([Labels, Meta, Meta]);
  const selects = (selector) => matchesAll(spec.Labels, parseSelector(selector));
  expect(selects('team=red, "Job type"=demo,"a, \\"b\\" (c" in (1,2),!"No such"')).toBe(true);
  expect(selects('"Job type"!=demo')).toBe(false);
  expect(() => selects("Job type=demo")).toThrow("is not a label selector");
  expect(() => parseConstraint('"Job type"=demo')).toThrow("is not a label's key");
  expect(() => read({}, { Labels: { "a\nb": "x" } })).toThrow("can't be a key");
});
