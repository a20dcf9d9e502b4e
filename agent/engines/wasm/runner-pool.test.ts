import { expect, test } from "vitest";
import { sleep } from "../../../core/platform/clock.ts";
import { Life, VirtualTime } from "../../../test/simulation/world.ts";
import { RunnerPool } from "./runner-pool.ts";

const CORES = 2;
const START_MS = 40;
const HOUR_MS = 3_600_000;

function poolOnVirtualTime(startMs = START_MS) {
  const time = new VirtualTime();
  const { clock } = new Life(time);
  const alive = new Set();
  async function start() {
    await sleep(clock, startMs);
    const runner = { isUsable: true, kill: async () => alive.delete(runner) };
    alive.add(runner);
    return runner;
  }
  const pool = new RunnerPool(clock, { start, takeLast: (runner) => runner.kill() }, CORES);
  const counts = { begun: 0, ended: 0 };
  async function run(durationMs) {
    const runner = await pool.acquire(new AbortController().signal);
    counts.begun++;
    await sleep(clock, durationMs);
    counts.ended++;
    pool.release(runner);
  }
  return { time, alive, counts, run };
}

async function flood(clients, runMs, startMs = START_MS) {
  const { time, alive, counts, run } = poolOnVirtualTime(startMs);
  await time.advance(startMs);
  for (let client = 0; client < clients; client++)
    void (async () => {
      for (let count = 0; count < 50; count++) await run(runMs);
    })();
  while (counts.ended < 50 * clients) await time.advance(1000);
  return alive.size;
}

test.for([
  [16, 2],
  [16, 20],
  [64, 4],
])("%i clients with runs of %i ms are served by one runner per core", async ([clients, runMs]) => {
  expect(await flood(clients, runMs)).toBeLessThanOrEqual(CORES + 1);
});

test("a flood of runs that each take longer than a start gets a runner for each client", async () => {
  expect(await flood(16, 100)).toBeGreaterThanOrEqual(16);
});

test("on a node where a start is slow too, such runs are served by one runner per core", async () => {
  expect(await flood(16, 100, 400)).toBeLessThanOrEqual(CORES + 1);
});

test("short runs that come in waves are served by one runner per core", async () => {
  const { time, alive, counts, run } = poolOnVirtualTime();
  for (let wave = 0; wave < 20; wave++) {
    await time.advance(200);
    for (let count = 0; count < 16; count++) void run(2);
  }
  await time.advance(200);
  expect([counts.ended, alive.size]).toEqual([320, CORES]);
});

test("long runs each get a runner, however few the cores", async () => {
  const { time, alive, counts, run } = poolOnVirtualTime();
  for (let count = 0; count < 10; count++) void run(HOUR_MS);
  await time.advance(11 * START_MS);
  expect(counts.begun).toBe(10);
  expect(alive.size).toBe(10);
});

test("a short run is not held up by long ones, and its runner exits once idle", async () => {
  const { time, alive, counts, run } = poolOnVirtualTime();
  for (let count = 0; count < CORES; count++) void run(HOUR_MS);
  await time.advance(1000);
  void run(1);
  await time.advance(START_MS + 1);
  expect(counts.ended).toBe(1);
  await time.advance(25_000);
  expect(alive.size).toBe(CORES);
});
