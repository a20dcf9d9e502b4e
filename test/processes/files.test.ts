import { appendFileSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { clusterOf } from "../support/cluster.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { hasLogrotate, rotator } from "../support/followed-files.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { handlerJob } from "../support/handlers.ts";
import { ANY_PORTS, dunlin, serve } from "../support/processes.ts";

const handler = (Code, File) =>
  handlerJob(Code, { Trigger: { File }, task: { Publisher: undefined } });

const COUNT = `export function onMessage({ text }, state) {
  state.count ??= 0;
  if (text.startsWith("show")) return console.log(text, state.count, state.wrong ?? "right");
  if (Number(text) !== state.count++) state.wrong ??= text;
}`;

const [node] = runtimes();
const ROTATIONS = [
  ...runtimes().map((runtime) => ({ runtime, style: "create compress" })),
  ...["create", "copytruncate", "copytruncate compress"].map((style) => ({ runtime: node, style })),
];

test.skipIf(!hasLogrotate()).for(ROTATIONS)(
  "on $runtime.name, a handler counts each line once through kills and logrotate's $style",
  async ({ runtime, style }) => {
    const directory = scratch();
    const path = join(directory, "app.log");
    const logrotate = rotator(path, ...style.split(" "));
    const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
    const flags = ["--data-dir", scratch(), "--join", await hub.joinToken()];
    const start = () => dunlin(["agent", ...flags, "--allow-path", directory], { runtime });
    let agent = start();
    await hub.api.submit(handler(COUNT, { Path: join(directory, "*.log") }));

    let count = 0;
    const write = () =>
      appendFileSync(path, Array.from({ length: 20 }, () => `${count++}\n`).join(""));
    const isExact = async () => {
      const shown = `show ${count} ${count} right`;
      appendFileSync(path, `show ${count}\n`);
      await expect.poll(() => hub.api.logs("stream")).toContain(shown);
    };
    // logrotate itself loses the lines that are written between its copy and its truncation.
    let isPaused = false;
    const rotate = async () => {
      isPaused = style.includes("copytruncate");
      await logrotate();
      isPaused = false;
    };
    const timer = setInterval(() => isPaused || write(), 5);
    onTestFinished(() => clearInterval(timer));
    for (let turn = 0; turn < 2; turn++) {
      await isExact();
      await rotate();
      await agent.kill("SIGKILL");
      write();
      await rotate();
      agent = start();
    }
    await isExact();
    const [stats] = (await hub.api.get("jobs/stream/trigger")).Items;
    expect(stats).toMatchObject({ Failed: 0, Dropped: 0 });
  },
);

test("a handler and a module read large finished files by their paths", async () => {
  const allowed = realpathSync(scratch());
  const frames = join(allowed, "frames");
  const { api } = await clusterOf({ pi: { allowedPaths: [allowed] } });
  const File = { Path: join(frames, "*.jpg"), Each: "file", Settle: "100ms" };
  const measure = `import { readFileSync, rmSync } from "node:fs";
    export function onMessage({ topic }) {
      try { rmSync(topic); } catch (error) { console.log(readFileSync(topic).length, error.code); }
    }`;
  await api.submit(handler(measure, File));
  const Trigger = { File: { ...File, Batch: { Size: 2, Wait: "1m" } } };
  const commands = ["stdin", "env FILE_PATH", "env FILE_MESSAGES", `cat .${frames}/b.jpg`];
  await api.submit(wasmJob(SHELL, commands, { Name: "module", Type: "daemon", Trigger }));
  await expect
    .poll(async () => (await api.get("jobs/stream/trigger")).Items[0]?.WaitsBecause)
    .toContain("does not exist yet");
  mkdirSync(frames);
  writeFileSync(join(frames, "a.jpg"), Buffer.alloc(3_000_000));
  writeFileSync(join(frames, "b.jpg"), "picture");
  await expect.poll(() => api.logs("stream")).toBe("pi: 3000000 EROFS\npi: 7 EROFS\n");
  const printed = [`${frames}/a.jpg`, `${frames}/b.jpg`, `${frames}/a.jpg`, 2, "picture"];
  await expect.poll(() => api.logs("module")).toBe(printed.map((line) => `pi: ${line}\n`).join(""));
});

test("a node declines a path that it does not allow", async () => {
  const [allowed, other] = [scratch(), scratch()];
  const { api } = await clusterOf({ pi: { allowedPaths: [allowed] } });
  await api.submit(handler(COUNT, { Path: join(other, "*.log") }));
  await expect
    .poll(async () => JSON.stringify(await api.get("jobs/stream/history")))
    .toContain(`its agent needs --allow-path ${other}`);
});

test("the command names a trigger's files and ticks", async () => {
  const hub = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS]);
  const Trigger = { File: { Path: "/camera/*.jpg", Each: "file" }, Every: "1m" };
  await hub.api.submit(handlerJob(COUNT, { Trigger }));
  const { stdout } = await hub.cli(["job", "describe", "stream"]);
  expect(stdout).toMatch(/^Trigger:? +new files at \/camera\/\*\.jpg, and a tick every 1m$/m);
});
