import fc from "fast-check";
import { expect, test } from "vitest";
import { effort } from "../../../test/support/properties.ts";
import { DunlinError } from "../../base/errors.ts";
import { readSubmission } from "./job-schema.ts";

const ENGINE = { Type: "wasm", Params: { EntryModule: "m.wasm" } };
const job = (task = {}, fields = {}) => ({
  Type: "batch",
  Tasks: [{ Name: "main", Engine: ENGINE, ...task }],
  ...fields,
});
const local = (Target, ReadWrite) => ({
  Source: { Type: "localdirectory", Params: { SourcePath: "/data", ReadWrite } },
  Target,
});

test("a minimal job gets defaults that suit a Pi", () => {
  expect(readSubmission(job())).toEqual({
    force: false,
    warnings: [],
    spec: {
      Namespace: "default",
      Type: "batch",
      Count: 1,
      Priority: 0,
      Labels: {},
      Meta: {},
      Constraints: [],
      Retry: { Attempts: 0, Backoff: "5s" },
      Disconnect: { ReplaceAfter: "5m" },
      Tasks: [
        {
          Name: "main",
          Engine: {
            Type: "wasm",
            Params: {
              EntryModule: "m.wasm",
              Entrypoint: "_start",
              Parameters: [],
              EnvironmentVariables: {},
              ImportModules: [],
            },
          },
          Publisher: { Type: "local", Params: {} },
          Env: {},
          Meta: {},
          InputSources: [],
          ResultPaths: [],
          Resources: { CPU: "100m", Memory: "128MiB" },
          Network: { Type: "None", Domains: [] },
          Timeouts: { ExecutionTimeout: 0, QueueTimeout: 0, TotalTimeout: 0 },
          AllowedExitCodes: [0],
        },
      ],
    },
  });
});

test("keys in any case, nulls and Bacalhau's zero values give the same job", () => {
  const sloppy = {
    JOB: {
      id: "",
      name: "",
      TYPE: "Batch",
      State: { StateType: "Undefined" },
      CreateTime: 0,
      labels: null,
      tasks: [
        {
          name: "main",
          engine: { type: "WASM", params: { entrymodule: "m.wasm", EntryPoint: "" } },
          Publisher: { Type: "" },
          Network: { Type: "default" },
          Resources: { cpu: "", GPU: "0" },
        },
      ],
    },
    Credential: { Scheme: "Bearer", Value: "secret" },
  };
  expect(readSubmission(sloppy)).toEqual(readSubmission(job()));
});

test("reading a job that has been read changes nothing", () => {
  const task = {
    InputSources: [local("in/", "true")],
    Timeouts: { TotalTimeout: "2m" },
    Resources: { CPU: 1, Disk: "1 GB" },
    AllowedExitCodes: "ANY",
  };
  const { spec } = readSubmission(job(task, { Labels: { n: 1 } }));
  expect(spec).toMatchObject({
    Labels: { n: "1" },
    Disconnect: { ReplaceAfter: "never" },
    Tasks: [
      {
        InputSources: [
          { Source: { Type: "localDirectory", Params: { ReadWrite: true } }, Target: "/in" },
        ],
        Timeouts: { TotalTimeout: 120 },
        Resources: { CPU: "1" },
        AllowedExitCodes: "any",
      },
    ],
  });
  expect(readSubmission(JSON.parse(JSON.stringify(spec))).spec).toEqual(spec);
});

test("what is dropped or changed comes with a warning", () => {
  const { spec, warnings } = readSubmission(
    job({}, { Count: 0, Meta: { "bacalhau.org/x": "y", mine: "z" } }),
  );
  expect([spec.Count, spec.Meta, warnings.length]).toEqual([1, { mine: "z" }, 2]);
});

test("a second task is refused unless the job is a gang, since it would never run", () => {
  const [task] = job().Tasks;
  const Tasks = [task, { ...task, Name: "second" }];
  expect(() => readSubmission(job({}, { Tasks }))).toThrow("Tasks[1]: a job has one main task");
  expect(readSubmission(job({}, { Tasks, Gang: {} })).spec.Tasks).toHaveLength(2);
});

test.for([
  [job({}, { Type: undefined }), "Type: is missing", "Type: batch"],
  [job({}, { Type: "bach" }), 'Type: "bach" is not a known value', "Did you mean batch?"],
  [job({}, { Constraints: ["a=1,b=2"] }), "is not one condition", "its own entry"],
  [job({}, { Type: "ops", Count: 2 }), "once on each matching node", "Constraints"],
  [job({ Publisher: "local" }), "Publisher: must be a map, not text", "{Type: …, Params: …}"],
  [job({ Env: ["A=b"] }), "Env: must be a map, not a list", "{KEY: value}"],
  [job({ Network: { Type: "HTTP", Domains: [null] } }), "must be text, not empty", "quotes"],
  [job({}, { Tasks: [] }), "Tasks: is missing", "Add Tasks"],
  [job({}, { Tasks: { Name: "x" } }), "Tasks: must be a list, not a map", "dash"],
  [job({}, { Count: 1.5 }), "Count:", "digits"],
  [job({}, { Count: 1, count: 2 }), "count: is given twice", "Keep one"],
  [job({}, { Name: "a\nb" }), "Name:", "one line"],
  [job({}, JSON.parse('{"Labels": {"__proto__": "x"}}')), "Labels:", "one line"],
  [
    job({}, { Constraints: [{ Key: "a", Operator: "=" }] }),
    "Constraints[0]: the operator",
    "one value",
  ],
  [job({ Engine: undefined }), "Tasks[0].Engine: is missing", "Add Engine."],
  [
    job({ Engine: { Type: "wasm" } }),
    "Tasks[0].Engine.Params.EntryModule: is missing",
    "Add EntryModule.",
  ],
  [
    job({ Engine: { Type: "wasm", Params: { EntryModul: "m" } } }),
    "Params.EntryModul: is not a known field",
    "Did you mean EntryModule?",
  ],
  [
    job({ Engine: { Type: "wasm", Params: { EntryModule: { Source: { Type: "inline" } } } } }),
    "EntryModule.Source.Params: needs exactly one",
    "data URL",
  ],
  [job({ Resources: { Memory: "lots" } }), "Tasks[0].Resources.Memory:", "128MiB"],
  [job({ Resources: { Memory: 512 } }), "not 512 B", "with its unit"],
  [job({ Resources: { Memory: "5GiB" } }), "to 4 GiB", "at most 4GiB"],
  [
    job({ Timeouts: { ExecutionTimeout: 50, QueueTimeout: 20, TotalTimeout: 60 } }),
    "add up to more",
    "Raise TotalTimeout",
  ],
  [
    job({ InputSources: [local("/a"), local("/a/")] }),
    'InputSources[1].Target: "/a" is used twice',
    "its own path",
  ],
  [job({ InputSources: [local("/a/../b")] }), 'contains ".."', "full path"],
  [job({ ResultPaths: [{ Name: "..", Path: "/out" }] }), "ResultPaths[0].Name:", "one directory"],
  [
    job({ ResultPaths: [{ Name: "stdout", Path: "/out" }] }),
    "ResultPaths[0].Name:",
    "other than stdout",
  ],
  [job({ Env: { DUNLIN_JOB_ID: "x" } }), "Env:", "reserved"],
  [job({ Env: { A: "a\0b" } }), "Env.A: contains a NUL", "Remove it."],
  [job({ Env: { TOKEN: "secret:a b" } }), "is not a name", "letters"],
])("mistake %# names its field and gives a hint", ([document, message, hint]) => {
  expect(() => readSubmission(document)).toThrow(
    expect.objectContaining({
      message: expect.stringContaining(message),
      hint: expect.stringContaining(hint),
    }),
  );
});

test("any value in any place gives a job or an error with a hint", () => {
  const full = readSubmission(
    job(
      { InputSources: [local("/in")], ResultPaths: [{ Name: "o", Path: "/o" }] },
      { Constraints: [{ Key: "a", Operator: "in", Values: ["b"] }] },
    ),
  ).spec;
  const pathsOf = (value, path) => [
    path,
    ...(typeof value === "object"
      ? Object.entries(value).flatMap(([key, child]) => pathsOf(child, [...path, key]))
      : []),
  ];
  const copes = (path, value) => {
    const document = structuredClone(full);
    path.slice(0, -1).reduce((parent, key) => parent[key], document)[path.at(-1)] = value;
    try {
      readSubmission(document);
    } catch (error) {
      expect(error).toBeInstanceOf(DunlinError);
      expect(error.hint).toMatch(/^[^u].*[.?]$/);
    }
  };
  fc.assert(
    fc.property(
      fc.constantFrom(...pathsOf(full, []).slice(1)),
      fc.jsonValue({ maxDepth: 2 }),
      copes,
    ),
    effort(40),
  );
});
