import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync, writeFileSync } from "node:fs";
import { getPriority } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { FileCache } from "../../agent/cache/file-cache.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { privateBytesOf } from "../../agent/engines/wasm/memory-guard.ts";
import { WasmEngine } from "../../agent/engines/wasm/wasm-engine.ts";
import { sized, u32 } from "../../core/model/wasm/reader.ts";
import { Sections } from "../../core/model/wasm/sections.ts";
import { sleep } from "../../core/platform/clock.ts";
import { Life, VirtualTime } from "../simulation/world.ts";
import { MiB } from "../support/disks.ts";
import { fromRoot, NODE, platform, runtimes, scratch } from "../support/environment.ts";
import { HELLO, wasmJob, wat } from "../support/guests.ts";
import { runnersOf } from "../support/processes.ts";
import { runnerCommand, runOn } from "../support/sandbox.ts";

const IDLE_MS = 25_000;
const HELLO_PATH = fromRoot("wasm-examples/hello/hello.wasm");
const QUERY = {
  Type: "batch",
  Tasks: [{ Name: "main", Engine: { Type: "sql", Params: { Query: "SELECT 1" } } }],
};

/** A real engine with real runners, on a clock that the test moves. */
async function engineWith({ wasUsed = false, runtime = NODE } = {}) {
  const others = runnersOf(process);
  const time = new VirtualTime();
  const usage = { wasUsed, firstUses: 0, onFirstUse: () => usage.firstUses++ };
  const engine = new WasmEngine({
    ...platform,
    clock: new Life(time).clock,
    cache: await FileCache.open(scratch(), 2 ** 20, platform),
    ports: new PortPool(),
    runnerCommand: await runnerCommand(runtime),
    usage,
  });
  onTestFinished(() => engine.close());
  await engine.isUsable();
  await sleep(platform.clock, 0);
  const runners = () => runnersOf(process).filter((pid) => !others.includes(pid));
  const run = (modulePath, CPU = "100m", more = {}) =>
    runOn(engine, wasmJob(HELLO, [], { task: { Resources: { CPU } } }), { modulePath, ...more });
  /** Returns the runners that are alive while the job prints. */
  async function hello(CPU) {
    let [stdout, alive] = ["", []];
    await run(HELLO_PATH, CPU, {
      write(_, bytes) {
        stdout += bytes;
        alive = runners();
      },
    });
    expect(stdout).toBe("Hello, world!\n");
    return alive;
  }
  return { engine, usage, runners, run, hello, idle: () => time.advance(IDLE_MS) };
}

describe.skipIf(process.platform !== "linux")("an idle node", () => {
  test("keeps no runner until it has run a Wasm task", async () => {
    const { runners, idle, usage } = await engineWith();
    expect(runners()).toHaveLength(1);
    await idle();
    await expect.poll(runners).toEqual([]);
    expect(usage.firstUses).toBe(0);
  });

  test.for(runtimes().filter(({ executable }) => executable))(
    "keeps its runner after a restart, for a job of any reservation, on $name",
    async (runtime) => {
      const { runners, idle, hello, usage } = await engineWith({ wasUsed: true, runtime });
      const first = runners();
      await idle();
      expect(await hello("1")).toEqual(first);
      expect(usage.firstUses).toBe(0);
    },
  );

  test("keeps one runner, at its own priority, and ends it on closing", async () => {
    const { engine, runners, idle, hello, usage } = await engineWith();
    for (const CPU of ["100m", "1", "10m"]) await hello(CPU);
    expect(runners()).toHaveLength(3);
    await idle();
    await expect.poll(() => runners().map((pid) => getPriority(pid))).toEqual([getPriority()]);
    expect(usage.firstUses).toBe(1);
    await engine.close();
    expect(runners()).toEqual([]);
  });

  test("replaces a runner that has grown", async () => {
    const { runners, idle, hello, engine } = await engineWith();
    const [grown] = runners();
    await runOn(engine, QUERY);
    await idle();
    await expect.poll(() => runners().map((pid) => pid === grown)).toEqual([false]);
    const fresh = runners();
    expect(await hello()).toEqual(fresh);
  });

  /** Runs a module, and has its runner replaced by a fresh spare, which compiles that module. */
  async function replaceAfter({ engine, run, runners, idle }, path, change = () => {}) {
    const [used] = runners();
    await run(path);
    await runOn(engine, QUERY);
    change();
    await idle();
    await expect.poll(() => runners().map((pid) => pid === used)).toEqual([false]);
  }

  test("runs the next job although the last job's module can't be read in time", async () => {
    const node = await engineWith();
    const path = join(scratch(), "module.wasm");
    copyFileSync(HELLO_PATH, path);
    await replaceAfter(node, path, () => {
      rmSync(path);
      execFileSync("mkfifo", [path]);
    });
    const [stuck] = node.runners();
    await expect
      .poll(() => node.idle().then(() => node.runners().includes(stuck)), { timeout: 5000 })
      .toBe(false);
    await node.hello();
  });

  // Only Bun compiles every function at once.
  test.for(runtimes().filter(({ name, executable }) => name === "bun" && executable))(
    "keeps no spare that the last job's module has made large, on $name",
    async (runtime) => {
      const node = await engineWith({ runtime });
      const path = join(scratch(), "module.wasm");
      const sections = new Sections(wat(`(func (export "_start"))`));
      const manyLocals = [...sized(Uint8Array.from([1, ...u32(50_000), 0x7e, 0x0b]))];
      sections.append("function", Array(800).fill([0]));
      sections.append("code", Array(800).fill(manyLocals));
      writeFileSync(path, sections.encode());
      await replaceAfter(node, path);
      // A query waits for the spare, and does not change which module that compiles.
      await runOn(node.engine, QUERY);
      expect(privateBytesOf(node.runners()[0])).toBeLessThan(80 * MiB);
    },
  );

  test("runs the next job although its spare runner was killed", async () => {
    const { runners, idle, hello } = await engineWith({ wasUsed: true });
    const [killed] = runners();
    await idle();
    process.kill(killed, "SIGKILL");
    await expect.poll(() => runners().includes(killed)).toBe(false);
    expect(await hello()).toHaveLength(1);
  });
});
