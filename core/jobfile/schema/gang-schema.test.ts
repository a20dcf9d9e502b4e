import { expect, test } from "vitest";
import { readSubmission } from "./job-schema.ts";

const job = (Gang, roles, fields = {}) => ({
  Type: "batch",
  Gang,
  Tasks: Object.entries(roles).map(([Name, own]) => ({
    Name,
    Engine: { Type: "docker", Params: { Image: "box" } },
    Network: { Type: "Full" },
    ...(typeof own === "number" ? { Count: own } : own),
  })),
  ...fields,
});
const of = (Framework, roles, gang) => job({ Framework, ...gang }, roles);
const specOf = (given) => readSubmission(given).spec;
const ALWAYS = { RestartPolicy: "Always" };
const BRIDGED = { Network: { Type: "Bridge" } };

test("a plain gang needs all of its members, and restarts none", () => {
  const { Gang, Count, Tasks } = specOf(job({}, { lead: {}, Worker: 4 }));
  expect(Gang).toEqual({
    MinAvailable: 5,
    Elastic: false,
    StartTimeout: "5m",
    Restarts: 3,
    Success: "All",
    CleanUp: "Stop",
  });
  expect(Count).toBe(5);
  expect(Tasks).toMatchObject([
    { Name: "lead", Count: 1, RestartPolicy: "Never" },
    { Name: "Worker", Count: 4, RestartPolicy: "Never" },
  ]);
});

test.for([
  ["pytorch", { worker: 2, Master: 1 }, {}, "master Wait OnFailure"],
  ["pytorch", { worker: 2 }, {}, "All Wait OnFailure"],
  ["pytorch", { worker: 2 }, { Elastic: true, MinAvailable: 1 }, "Any Wait OnFailure"],
  ["pytorch", { master: 1, worker: 2 }, { Elastic: true }, "master Wait OnFailure"],
  ["tensorflow", { worker: 2, chief: 1, ps: 1 }, {}, "chief Stop Never"],
  ["tensorflow", { worker: 2, master: 1 }, {}, "master Stop Never"],
  ["tensorflow", { worker: 2, ps: BRIDGED }, {}, "worker-0 Stop Never"],
  ["mpi", { launcher: 1, worker: 2 }, {}, "launcher Stop Never"],
  ["xgboost", { master: 1, worker: 2 }, {}, "master Wait Never"],
  ["paddle", { master: 2, worker: 2 }, {}, "master Wait OnFailure"],
  ["paddle", { worker: 2 }, {}, "All Wait OnFailure"],
  ["mxnet", { scheduler: 1, server: 1, worker: 2 }, {}, "scheduler Wait Never"],
  ["dask", { scheduler: 1, worker: 2, runner: 1 }, {}, "runner Stop Never"],
  ["ray", { head: 1, worker: ALWAYS }, {}, "head Stop Never"],
  ["ray", { head: 1, worker: 2 }, { Success: "WORKER", CleanUp: "Wait" }, "worker Wait Never"],
])("%s with %j and %j has %s, and can be posted back", ([name, roles, gang, expected]) => {
  const spec = specOf(of(name, roles, gang));
  expect(`${spec.Gang.Success} ${spec.Gang.CleanUp} ${spec.Tasks[0].RestartPolicy}`).toBe(expected);
  expect(specOf(JSON.parse(JSON.stringify(spec)))).toEqual(spec);
});

test("a gang may have 256 members, and start with one of each role", () => {
  expect(specOf(job({ MinAvailable: 2 }, { a: 1, b: 255 })).Count).toBe(256);
});

test.for([
  ["is for a batch job", job({}, { a: 1 }, { Type: "service" })],
  ["Count: is for the roles of a gang", job(undefined, { a: 2 })],
  ["RestartPolicy: is for the roles of a gang", job(undefined, { a: ALWAYS })],
  ["has 257 members", job({}, { a: 1, b: 256 })],
  ["each task has its own", job({}, { a: 2 }, { Count: 3 })],
  ["must be from 2, one of each role, to 3", job({ MinAvailable: 1 }, { a: 1, b: 2 })],
  ["to 3, all members", job({ MinAvailable: 4 }, { a: 1, b: 2 })],
  ['"a_b" can\'t name a role', job({}, { a_b: 1 })],
  ['"any" can\'t name a role', job({}, { any: 1 })],
  ['"Lead" is used twice', job({}, { lead: 1, Lead: 1 })],
  ["given the port gang", job({}, { a: { Network: { Type: "Full", Ports: [{ Name: "gang" }] } } })],
  ["would never end", job({}, { a: ALWAYS })],
  ['"c" is not All, Any, or a role that ends', job({ Success: "c" }, { a: 1, b: 1 })],
  ['"b" is not All, Any, or a role that ends', job({ Success: "b" }, { a: 1, b: ALWAYS })],
  ["Gang.Framework", of("jax", { worker: 1 })],
  ['ray has no role "master"', of("ray", { master: 1 })],
  ["pytorch has one master", of("pytorch", { master: 2 })],
  ["dask needs a runner", of("dask", { scheduler: 1, worker: 1 })],
  ["has a chief or a master, not both", of("tensorflow", { chief: 1, master: 1 })],
  ["must reach each other", of("ray", { head: { Network: { Type: "None" } } })],
  ["which a bridge does not let in", of("pytorch", { worker: BRIDGED })],
  ["mpi takes no members once it runs", of("mpi", { launcher: 1, worker: 2 }, { Elastic: true })],
])("a job is refused with: %s", ([message, given]) => {
  expect(() => readSubmission(given)).toThrow(message);
});
