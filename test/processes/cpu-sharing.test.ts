import { readFileSync } from "node:fs";
import { getPriority } from "node:os";
import { describe, expect, test } from "vitest";
import { stdoutOf } from "../support/api.ts";
import { available, NODE, outputOf, runtimes } from "../support/environment.ts";
import { HELLO, SPINNER, wasmJob } from "../support/guests.ts";
import { schedulingOf } from "../support/process-stat.ts";
import { runnersOf, up } from "../support/processes.ts";

/** As under the installed unit, the agent can't lower a nice value. */
const UNPRIVILEGED =
  process.getuid?.() === 0 ? ["setpriv", "--bounding-set=-all", "--no-new-privs"] : [];

const reserving = (module, CPU, job) =>
  wasmJob(module, [], { ...job, task: { Resources: { CPU } } });
const sum = (numbers) => numbers.reduce((all, each) => all + each, 0);

/** On one core, tasks get exactly their weights' shares, whatever else the machine does. */
function onOneCore() {
  const [, core] = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
  return ["taskset", "--cpu-list", core];
}

async function spin(api, CPU, Count = 1) {
  const ids = [];
  while (ids.length < Count) ids.push(await api.submit(reserving(SPINNER, CPU)));
  for (const id of ids) await expect.poll(() => api.logs(id)).toContain("spinning");
}

describe.skipIf(!available("taskset", outputOf("taskset", "--version")))("Wasm tasks", () => {
  const base = getPriority();
  const nicesOf = (agent) => runnersOf(agent).map((pid) => schedulingOf(pid).nice - base);

  test.for(runtimes().filter(({ executable }) => executable))(
    "share a core by their reservations, under an unprivileged agent on $name",
    async (runtime) => {
      const agent = await up(["--cpu", "2"], {
        runtime,
        prefix: [...onOneCore(), ...UNPRIVILEGED],
      });
      await spin(agent.api, "100m", 2);
      // Tasks that are alike give up nothing to other programs.
      expect(new Set(nicesOf(agent))).toEqual(new Set([0]));
      const small = runnersOf(agent);

      await spin(agent.api, "1");
      const large = runnersOf(agent).filter((pid) => !small.includes(pid));
      for (const pid of small) expect(Math.min(...schedulingOf(pid).threadNices())).toBe(base + 10);

      const ticks = () => [large, small].map((pids) => sum(pids.map((p) => schedulingOf(p).ticks)));
      const before = ticks();
      const used = () => ticks().map((each, index) => each - before[index]);
      await expect.poll(() => sum(used())).toBeGreaterThan(100);
      // It reserved 83% of the whole, and equal weights would give it 33%.
      const [byLarge, bySmall] = used();
      expect(byLarge / (byLarge + bySmall)).toBeGreaterThan(0.7);
      expect(bySmall).toBeGreaterThan(0);
    },
  );

  test("reuse only the runners of their own reservation, whose priority is right", async () => {
    const agent = await up(["--cpu", "4"], { runtime: NODE });
    const hello = async (CPU) =>
      expect(stdoutOf(await agent.api.run(reserving(HELLO, CPU)))).toBe("Hello, world!\n");
    const reservations = ["100m", "1", "500m", "3", "1m"];
    for (const CPU of reservations) await hello(CPU);
    const runners = runnersOf(agent);
    expect(nicesOf(agent).sort((a, b) => a - b)).toEqual([0, 3, 10, 19 - base]);

    for (const CPU of reservations) await hello(CPU);
    expect(runnersOf(agent)).toEqual(runners);
  });
});
