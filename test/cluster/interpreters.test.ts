import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { SWEEP_INTERVAL_MS } from "../../orchestrator/retention/retention.ts";
import { form } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { HELLO } from "../support/guests.ts";
import { hollowInterpreter, pythonJob } from "../support/python.ts";

const HOUR = 3_600_000;
const PATH = "interpreters/python";
const [FIRST, SECOND] = ["first", "second"].map(hollowInterpreter);

const interpreterOf = async (api, id) =>
  (await api.get(`jobs/${id}`)).Job.Tasks[0].Engine.Params.Interpreter.Source.Params.Blob;

test("without an interpreter, a Python job gets an error that names the command", async () => {
  const { api } = await clusterOf({});
  const refusal = {
    status: 409,
    body: {
      Code: "InterpreterMissing",
      Hint: expect.stringContaining("`dunlin interpreter add python`"),
    },
  };
  expect(await api.call("POST", "jobs", pythonJob("pass"))).toMatchObject(refusal);
  const script = form([["module", Buffer.from("pass"), "a.py"]]);
  expect(await api.call("POST", "/api/v1/run", script)).toMatchObject(refusal);
  expect((await api.call("DELETE", PATH)).status).toBe(404);
});

test("a file that is not an interpreter is refused", async () => {
  const { api } = await clusterOf({});
  for (const [path, bytes, message] of [
    [PATH, HELLO, "it is not a WebAssembly component"],
    [PATH, FIRST.subarray(0, 8), "it does not import dunlin:python/host@1.0.0"],
    [PATH, FIRST.subarray(0, -1), "it is damaged or cut short"],
    ["interpreters/ruby", FIRST, 'There is no interpreter "ruby"'],
  ])
    expect((await api.call("PUT", path, bytes)).body.Message).toContain(message);
  expect((await api.get("interpreters")).Items).toEqual([]);
});

test("only an admin sets it, every namespace gets it, and a job can't choose another", async () => {
  const { api } = await clusterOf({});
  const { Token } = await api.ok("POST", "tokens", {
    Name: "t",
    Role: "submit",
    Namespaces: ["a"],
  });
  const team = api.with(Token);
  await api.ok("PUT", PATH, FIRST);
  expect((await team.call("PUT", PATH, SECOND)).status).toBe(403);
  expect((await team.call("DELETE", PATH)).status).toBe(403);

  const Interpreter = { Source: { Type: "inline", Params: { Blob: sha256(SECOND) } } };
  const id = await team.submit(pythonJob("pass", [], { Namespace: "a", params: { Interpreter } }));
  expect(await interpreterOf(team, id)).toBe(sha256(FIRST));
});

test("retention keeps the current interpreter, and an earlier one while a job names it", async () => {
  const clock = movableClock(SWEEP_INTERVAL_MS);
  const { api, directory } = await clusterOf({}, { clock, retention: { ageMs: HOUR } });
  const blobs = () => readdirSync(join(directory, "blobs")).sort();
  async function sweep() {
    writeFileSync(join(directory, "blobs", sha256("stray")), "stray");
    clock.skip(2 * HOUR);
    await expect.poll(blobs).not.toContain(sha256("stray"));
  }
  await api.ok("PUT", PATH, FIRST);
  const id = await api.submit(pythonJob("pass", [], { Type: "daemon" }));
  for (const _again of [1, 2]) await api.ok("PUT", PATH, SECOND);
  await sweep();
  expect(blobs()).toEqual([FIRST, SECOND].map((bytes) => sha256(bytes)).sort());
  expect(await interpreterOf(api, id)).toBe(sha256(FIRST));

  await api.ok("DELETE", `jobs/${id}`);
  await sweep();
  await expect.poll(blobs).toEqual([sha256(SECOND)]);
  await api.ok("DELETE", PATH);
  await sweep();
  await expect.poll(blobs).toEqual([]);
});
