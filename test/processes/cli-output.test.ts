import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, SHELL, SHELL_PATH, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { passOnly, tapOn } from "../support/servers.ts";
import { dunlinOnTerminal, hasTerminal } from "../support/terminal.ts";

const piped = ({ url }, ...args) => dunlin(args, { env: { DUNLIN_API: url } }).done;

/** Sets the title, clears the screen by C1, goes back to the margin, and turns the text round. */
const CONTROLS = "\x1b]0;title\x07\x9b2J\r\u202e";
const ESCAPED = "\\x1b]0;title\\x07\\x9b2J";
const ANY_CONTROL = /[^\P{Cc}\n]|\u202e/u;

test("columns line up, wide characters too, and a pipe gets no colour", async () => {
  const { api } = await clusterOf({ pi: {} });
  for (const name of ["東京", "oslo-harbour"]) await api.run(wasmJob(HELLO, [], { Name: name }));
  const { stdout } = await piped(api, "job", "list");
  expect(stdout.split("\n").map((line) => line.slice(12).replace(/ +(\d.*|CREATED)$/, ""))).toEqual(
    [
      "NAME          NAMESPACE  TYPE   STATE",
      "oslo-harbour  default    batch  Completed",
      "東京          default    batch  Completed",
      "",
    ],
  );
});

test("YAML says the same as JSON, also to a reader of YAML 1.1", async () => {
  const { api } = await clusterOf({ pi: {} });
  const Meta = { country: "no", version: "1.10", time: "12:30", lines: "a\nb", odd: CONTROLS };
  await api.run(wasmJob(HELLO, [], { Name: "j", Meta }));
  const as = async (format) => (await piped(api, "job", "list", "-o", format)).stdout;
  const [json, yaml] = [await as("json"), await as("yaml")];
  expect(JSON.parse(json)[0].Meta).toMatchObject(Meta);
  for (const version of ["1.1", "1.2"]) expect(parse(yaml, { version })).toEqual(JSON.parse(json));
  expect(json + yaml).not.toMatch(ANY_CONTROL);
});

test("the exit code says what kind of thing went wrong", async () => {
  const { api, server } = await clusterOf({ pi: {} });
  const { Token } = await api.ok("POST", "tokens", { Name: "reader", Role: "read" });
  await api.run(wasmJob(HELLO, [], { Name: "ended" }));
  const codeOf = async (...args) => (await piped(api, ...args)).code;
  expect(await codeOf("job", "stop", "ended")).toBe(1);
  expect(await codeOf("job", "list", "--no-such-flag")).toBe(2);
  expect(await codeOf("run", SHELL_PATH, "--memory", "lots")).toBe(65);
  expect(await codeOf("job", "describe", "nothing")).toBe(66);
  expect(await codeOf("node", "cordon", "pi", "--token", Token)).toBe(77);
  expect(await codeOf("run", SHELL_PATH, "-o", "json", "exit 9")).toBe(9);
  await server.close();
  expect(await codeOf("status")).toBe(69);
});

test("Ctrl-C leaves the job running, and says how to stop it", async () => {
  const { api } = await clusterOf({ pi: {} });
  const args = ["run", SHELL_PATH, "--name", "long", "echo started", "sleep 999999"];
  const run = dunlin(args, { env: { DUNLIN_API: api.url } });
  await run.prints(/started/);
  expect(await run.kill("SIGINT")).toMatchObject({
    code: 130,
    stderr: expect.stringContaining("dunlin job stop j-"),
  });
  expect(await api.state("long")).toMatchObject({ StateType: "Running" });
});

test("a submission whose reply is lost is sent again, and makes one job", async () => {
  const { api } = await clusterOf({ pi: {} });
  const tap = await tapOn(api.url);
  tap.relay = (_request, _reply, response) => tap.seen.length <= 2 && response.destroy();
  expect(await piped(tap, "run", SHELL_PATH, "echo once")).toEqual({
    code: 0,
    stdout: "once\n",
    stderr: "",
  });
  const keys = tap.seen.flatMap(({ headers }) => headers["idempotency-key"] ?? []);
  expect(keys).toEqual([keys[0], keys[0], keys[0]]);
  expect((await api.get("jobs")).Items).toHaveLength(1);
});

describe.skipIf(!hasTerminal)("on a terminal", () => {
  test("states have colours, unless NO_COLOR is set", async () => {
    const { api } = await clusterOf({ pi: {} });
    const shown = async (env) => (await dunlinOnTerminal(api, ["node", "list"], env).done).stdout;
    expect(await shown()).toContain("\x1b[32mconnected\x1b[39m");
    expect(await shown({ NO_COLOR: "1" })).toMatch(/^NAME +STATUS.*\r\npi +connected /);
  });

  test("control characters from a node, a job or a task are shown and not obeyed", async () => {
    const { api } = await clusterOf({ pi: { labels: { site: CONTROLS } } });
    const job = wasmJob(SHELL, [`echo ${CONTROLS}`, `warn ${CONTROLS}`, "sleep 999999"], {
      Name: "a\u202eb",
      Labels: { note: CONTROLS },
    });
    const id = await api.submit(job);
    await expect.poll(() => api.logs(id)).toContain(`${CONTROLS}\n${CONTROLS}\n`);
    await api.ok("DELETE", `jobs/${id}?reason=${encodeURIComponent(CONTROLS)}`);
    for (const [args, expected] of [
      [["node", "list"], ESCAPED],
      [["node", "describe", "pi"], ESCAPED],
      [["job", "list"], "a\\u202eb"],
      [["job", "describe", id], ESCAPED],
      [["job", "history", id], ESCAPED],
      [["job", "logs", id], ESCAPED],
      [["job", CONTROLS], ESCAPED],
    ]) {
      const { stdout } = await dunlinOnTerminal(api, args, { NO_COLOR: "1" }).done;
      expect(stdout).toContain(expected);
      expect(stdout.replaceAll("\r\n", "\n")).not.toMatch(ANY_CONTROL);
    }
    expect((await piped(api, "job", "logs", id)).stdout).toBe(`${CONTROLS}\n`);
  });

  test("run --all counts the nodes as they end, and keeps their lines whole", async () => {
    const held = gate();
    const allowedPaths = [`${held.directory}:rw`];
    const { api } = await clusterOf({
      a: { labels: { site: "oslo" }, allowedPaths },
      b: { labels: { site: "oslo" }, allowedPaths },
      c: { labels: { site: "bergen" }, allowedPaths },
    });
    const flags = ["--all", "--selector", "site=oslo", "-i", `${held.directory}:/gate`];
    const run = dunlinOnTerminal(api, ["run", SHELL_PATH, ...flags, "await gate/go", "echo done"]);
    await run.prints(/\[-{20}\] 0 of 2 nodes: 2 running/);
    held.open();
    const { code, stdout } = await run.done;
    const left = stdout.split("\r\n").map((line) => line.split("\r\x1b[K").at(-1));
    expect([code, left.sort()]).toEqual([0, ["", "a: done", "b: done"]]);
  });

  test("a rollout shows how far it has come", async () => {
    const { api } = await clusterOf({ a: {}, b: {} });
    const Update = { HealthyAfter: "1h" };
    const app = (ms) => wasmJob(SHELL, [`sleep ${ms}`], { Name: "app", Type: "daemon", Update });
    await api.reaches(await api.submit(app(1111111)), "Running");
    await api.submit(app(2222222));
    const watch = dunlinOnTerminal(api, ["rollout", "status", "app", "--watch"]);
    await watch.prints(/\] 0 of 2 nodes: .*1 waiting/);
    await api.ok("PUT", "jobs/app/rollout", { Action: "pause" });
    expect(await watch.done).toMatchObject({ code: 1, stdout: expect.stringContaining("paused") });
  });

  test("an upload and a download show how far they have come", async () => {
    const { api } = await clusterOf({ pi: {} });
    const file = join(scratch(), "noise");
    writeFileSync(file, randomBytes(1024 * 1024));
    const copy = ["run", "copy", "--name", "big", "-u", `${file}:/in/noise`, "-r", "/out"];
    const sent = await dunlinOnTerminal(api, copy).done;
    expect(sent).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/\] Sent 256 KiB of 1 MiB/),
    });

    const tap = await tapOn(api.url);
    tap.relay = ({ url }, reply, response) =>
      url.includes(".tar.gz") && passOnly(512 * 1024, reply, response);
    const get = dunlinOnTerminal(tap, ["job", "get", "big", "--output-dir", scratch()]);
    expect((await get.prints(/\[([#-]+)\] Downloaded 512 KiB of 1 MiB/))[1]).toMatch(
      /^#{10}-{10}$/,
    );
  });
});
