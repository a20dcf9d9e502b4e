import { expect, test } from "vitest";
import { MiB } from "../../base/units.ts";
import { needsOf, reservationOf, whyUnfit } from "../../model/fit.ts";
import { readSubmission } from "./job-schema.ts";

const Engine = { Type: "javascript", Params: { Code: "1" } };
const CONTAINER = { Type: "docker", Params: { Image: "box" } };
const main = (fields) => ({ Name: "main", Engine, ...fields });
const around = (Lifecycle, fields) => ({ Name: Lifecycle, Lifecycle, Engine, ...fields });
const specOf = (Tasks, fields) => readSubmission({ Type: "batch", Tasks, ...fields }).spec;
const listening = (...Ports) => ({ Network: { Type: "Full", Ports } });
const input = (Target, Params) => ({
  InputSources: [
    { Target, Source: { Type: "localDirectory", Params: { SourcePath: "/d", ...Params } } },
  ],
});

test("the main task is stored first, and a stored job can be submitted again", () => {
  const spec = specOf([around("poststop"), around("prestart"), main(), around("sidecar")]);
  expect(spec.Tasks.map(({ Name }) => Name)).toEqual(["main", "poststop", "prestart", "sidecar"]);
  expect(readSubmission(JSON.parse(JSON.stringify(spec))).spec).toEqual(spec);
  expect(JSON.stringify(specOf([main()]))).not.toContain("Lifecycle");
});

test("a task that writes to the node keeps the whole job from being replaced", () => {
  const writer = around("poststop", input("/d", { ReadWrite: true }));
  expect(specOf([main(), writer]).Disconnect.ReplaceAfter).toBe("never");
});

test("in a service, only the main task loses its time limit", () => {
  const limit = { Timeouts: { ExecutionTimeout: 5 } };
  const { Tasks } = specOf([around("prestart", limit), main(limit)], { Type: "service" });
  expect(Tasks.map(({ Timeouts }) => Timeouts.ExecutionTimeout)).toEqual([0, 5]);
});

test("a job reserves the most that its tasks can use at once, and the disk of all", () => {
  const taking = (CPU, Memory) => ({ Resources: { CPU, Memory: `${Memory}MiB`, Disk: "1MiB" } });
  const spec = specOf([
    around("prestart", taking(2, 10)),
    around("prestart", { ...taking(1, 20), Name: "second" }),
    main(taking(0.5, 30)),
    around("sidecar", taking(0.25, 40)),
    around("poststop", { ...taking(1, 60), Engine: CONTAINER }),
  ]);
  expect(reservationOf(spec)).toEqual({
    CPU: 2,
    Memory: 70 * MiB,
    Disk: 5 * MiB,
    GPU: 0,
    runners: 2,
  });
});

test("an agent that would run only the main task is unfit", () => {
  const spec = specOf([main(), around("poststop")]);
  const info = {
    labels: {},
    engines: ["javascript"],
    sources: ["inline"],
    publishers: ["local"],
    network: "none",
    capacity: { CPU: 1, Memory: 1024 * MiB, Disk: 0, GPU: 0 },
  };
  const needs = needsOf(spec, spec.Tasks[0]);
  expect(whyUnfit(needs, info)).toBe("would ignore Lifecycle (its agent needs an upgrade)");
  expect(whyUnfit(needs, { ...info, features: ["task-lifecycle"] })).toBeUndefined();
});

const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };
const WEB = { Name: "web", Static: 8080 };
const CHECKED = { ...listening(WEB), HealthCheck: { Type: "TCP" } };
const ports = (prefix) => listening(...Array.from({ length: 9 }, (_, i) => ({ Name: prefix + i })));

test.for([
  ["Tasks: every task has a Lifecycle", [around("sidecar")]],
  ["Tasks[2]: a job has one main task", [main(), around("sidecar"), main({ Name: "b" })]],
  ["Tasks[1].Lifecycle: ", [main(), around("poststart")]],
  ['Tasks[1].Name: "main" is used twice', [main(), around("sidecar", { Name: "main" })]],
  ['Tasks[1].Name: "a b" can\'t name', [main(), around("sidecar", { Name: "a b" })]],
  ["Tasks[1].Lifecycle: each member of a gang", [main(), around("sidecar")], { Gang: {} }],
  [
    "Tasks[1].Lifecycle: a daemon's trigger",
    [main(), around("sidecar")],
    { Type: "daemon", Trigger: { Cron: "* * * * *" } },
  ],
  ["Tasks[0].ResultPaths: is for the main task", [around("poststop", OUT), main()]],
  ["Tasks[1].Publisher: is for", [main(), around("poststop", { Publisher: { Type: "noop" } })]],
  [
    "Tasks[1].HealthCheck: is for the main",
    [main(), around("sidecar", CHECKED)],
    { Type: "service" },
  ],
  ["TotalTimeout: is for", [main(), around("prestart", { Timeouts: { TotalTimeout: 1 } })]],
  ["QueueTimeout: is for", [main(), around("prestart", { Timeouts: { QueueTimeout: 1 } })]],
  [
    "DeleteOncePublished is for the main task",
    [main(OUT), around("prestart", input("/in", { ReadWrite: true, DeleteOncePublished: true }))],
  ],
  ["Tasks[0].InputSources[0].Target: /shared is", [main(input("/shared/x")), around("sidecar")]],
  ["Tasks[1].InputSources[0].Target: /out is", [main(OUT), around("sidecar", input("/out"))]],
  ["has the port web", [main(listening(WEB)), around("sidecar", listening({ Name: "web" }))]],
  [
    "has the port 8080",
    [main(listening(WEB)), around("sidecar", listening({ ...WEB, Name: "b" }))],
  ],
  ["at most 16 ports", [main(ports("a")), around("sidecar", ports("b"))]],
  ["Tasks[1].HealthCheck: is for a service", [around("prestart"), main(CHECKED)]],
  ["Tasks[0].Count: is for the roles", [around("prestart", { Count: 2 }), main()]],
])("refuses with %s", ([message, tasks, fields]) => {
  expect(() => specOf(tasks, fields)).toThrow(message);
});
