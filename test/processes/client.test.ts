import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DunlinClient } from "../../cli/client/index.ts";
import { commandToRun } from "../../core/platform/runtime.ts";
import { gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { hostPath, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, fixedPorts, launch, serve } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";
import { compiled } from "../support/typed-project.ts";

const [, EXAMPLE] = /```ts\n(.*?)```/s.exec(
  readFileSync(fromRoot("docs/reference/api.md"), "utf8"),
);

test("the manual's example type-checks against the package, and runs on each runtime", async () => {
  const { api } = await clusterOf({ pi: {} });
  const { cwd, errors } = await compiled(EXAMPLE.replace("http://127.0.0.1:1234", api.url));
  expect(errors).toBe("");
  for (const runtime of runtimes().filter(({ executable }) => executable)) {
    expect(await launch(commandToRun(runtime, join(cwd, "main.js")), { cwd }).done).toEqual({
      code: 0,
      stdout: "Completed Hello, fleet!\n\n",
      stderr: "",
    });
  }
});

test("a wrong job or a wrong use of a reply does not type-check", async () => {
  const { errors } = await compiled(`import { DunlinClient } from "dunlin";
    const client = new DunlinClient("localhost");
    await client.submit({ Type: "bach", Tasks: [] });
    await client.submit({ Type: "ops", Tasks: [{ Name: "a", Engine: { Type: "docker", Params: {} } }] });
    const count: string = (await client.job("a")).Job.Count;
    (await client.nodes())[0]?.Info.Name;`);
  expect(errors.match(/^main\.ts\(\d+/gm)).toEqual([3, 4, 5, 6].map((line) => `main.ts(${line}`));
});

test("a refusal is an error with a code, a hint and a place, and a key makes a call safe to repeat", async () => {
  const { api } = await clusterOf({ pi: {} });
  const client = new DunlinClient(api.url);
  await expect(client.submit("Type: batch\nTask: []\n")).rejects.toMatchObject({
    name: "DunlinError",
    code: "ValidationError",
    hint: expect.stringContaining("Did you mean Tasks?"),
    place: { line: 2, column: 1 },
  });
  const submit = () => client.submit(wasmJob(SHELL), [], { idempotencyKey: "order-7" });
  expect((await submit()).JobID).toBe((await submit()).JobID);
});

test.for([
  ["before its answer", () => {}],
  ["in the middle of its answer", (response) => response.write("{")],
])("a link that goes silent %s is given up on", async ([, answer]) => {
  const server = await webServer((_, response) => answer(response));
  await expect(new DunlinClient(server.url, { timeoutMs: 100 }).stop("a")).rejects.toMatchObject({
    message: expect.stringContaining("Nothing has come"),
    retryable: true,
  });
  for (const runtime of runtimes().filter(({ executable }) => executable)) {
    const args = ["whoami", "--api", server.url, "--api-timeout", "100ms"];
    expect(await dunlin(args, { runtime }).done, runtime.name).toMatchObject({
      code: 69,
      stderr: expect.stringContaining("Nothing has come"),
    });
  }
});

test("requests that are safe to repeat share a connection, and no other uses it", async () => {
  const ports = [];
  const server = await webServer((request, response) => {
    ports.push(request.socket.remotePort);
    response.end("{}");
  });
  const client = new DunlinClient(server.url);
  await client.caller();
  await client.submit(wasmJob(SHELL));
  await client.stop("a");
  await client.caller();
  expect(ports.map((port) => port === ports[0])).toEqual([true, true, false, true]);
});

test("waiting for a job outlasts a restart of the orchestrator", async () => {
  const held = gate();
  const flags = [...(await fixedPorts()), "--allow-path", held.directory];
  const args = ["up", "--data-dir", scratch(), ...flags];
  const first = await serve(args);
  const task = { InputSources: [hostPath(held.directory, "/gate")] };
  const id = await first.api.submit(wasmJob(SHELL, ["await gate/go"], { task }));
  const waiting = new DunlinClient(first.api.url).waitForEnd(id);
  await first.api.reaches(id, "Running");
  await first.kill();
  held.open();
  await serve(args);
  const { State } = (await waiting).Job;
  expect(State.StateType, State.Message).toBe("Completed");
});
