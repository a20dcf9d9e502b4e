import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { FORMAT_VERSION as AGENTS_FORMAT } from "../../agent/store/layout.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { formatOf } from "../../core/platform/store.ts";
import { FORMAT_VERSION } from "../../orchestrator/state/layout.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, movableClock, scratch } from "../support/environment.ts";
import { addKeys, ENDED, LIVE, NODE, repliesOf, storedIn } from "./fleet.ts";

/** Each was written by a released version, and every later one must open it. */
const SAMPLES = readdirSync(fromRoot("test/stored")).filter((name) => name.startsWith("format-"));

function copyOf(sample) {
  const directory = scratch();
  cpSync(fromRoot("test/stored", sample), directory, { recursive: true });
  return directory;
}

async function inStore(path, read) {
  const store = await openLevelStore(path);
  return read(store).finally(() => store.close());
}

async function open(sample, settings) {
  const directory = copyOf(sample);
  await addKeys(directory);
  const cluster = await clusterOf({}, { ...settings, directory: join(directory, "orchestrator") });
  return { directory, cluster, api: cluster.api };
}

test("there is a sample of the present formats", async () => {
  const formats = [];
  for (const directory of SAMPLES.map(copyOf))
    formats.push({
      orchestrator: await inStore(join(directory, "orchestrator/store"), formatOf),
      agent: await inStore(join(directory, "agent/store"), formatOf),
    });
  expect(formats).toContainEqual({ orchestrator: FORMAT_VERSION, agent: AGENTS_FORMAT });
});

describe.for(SAMPLES)("the stores of %s", (sample) => {
  test("hold no keys", async () => {
    const directory = copyOf(sample);
    expect(readdirSync(directory, { recursive: true }).join(" ")).not.toMatch(/key|membership/);
    for (const side of ["orchestrator", "agent"]) {
      const entries = await inStore(join(directory, side, "store"), (store) =>
        store.list({ prefix: "" }),
      );
      expect(JSON.stringify(entries)).not.toMatch(/PRIVATE KEY|dunlin1\.|dunlin_|not a secret/);
    }
  });

  test("give the answers that they gave when they were written", async () => {
    const replies = JSON.parse(readFileSync(fromRoot("test/stored", sample, "replies.json")));
    // Soon after, so that no token has expired and no slot has passed.
    const clock = movableClock();
    clock.skip(Date.parse(replies.audit.Items[0].Time) + 60_000 - Date.now());
    const { api } = await open(sample, { clock });
    expect(await repliesOf(api)).toMatchObject(storedIn(replies));
    expect(await api.logs("result")).toBe("hello\n");
    const [{ Params }] = (await api.get("jobs/result/results")).Items;
    expect((await fetch(Params.URL)).headers.get("content-type")).toBe("application/gzip");
  });

  // A new field with a default would make each of these a new version, and restart it.
  test("take their jobs for unchanged when they are submitted again", async () => {
    const { api } = await open(sample);
    for (const job of Object.values(LIVE))
      expect(await api.ok("POST", "jobs", job)).toMatchObject({
        JobVersion: 1,
        Warnings: [expect.stringContaining("is unchanged")],
      });
    expect((await api.ok("PUT", "jobs/diff", { ...ENDED.result, Priority: 1 })).Diff).toBe("");
  });

  test("let the node go on where it stopped", async () => {
    const { api, cluster, directory } = await open(sample);
    const [before] = await api.executions("daemon");
    await cluster.addAgent({ ...NODE, directory });
    expect(await api.nodeRegistry()).toEqual({ pi: "CONNECTED" });

    await api.reaches("unreported", "Completed");
    expect(await api.executions("unreported")).toMatchObject([
      { Run: 1, RunOutput: { Stdout: "hello\n" } },
    ]);
    await expect
      .poll(() => api.executions("daemon"))
      .toMatchObject([{ ID: before.ID, Run: 2, ComputeState: { Name: "Running" } }]);
    await expect.poll(() => api.logs("daemon")).toMatch(/started again after a restart.*hello\n/s);
    const tally = async () => (await api.get("jobs/ticking/trigger")).Totals.Runs;
    expect(await vi.waitUntil(tally, { timeout: 60_000 })).toBeGreaterThan(4);

    await api.ok("PUT", "nodes/pi/labels", { Set: { site: "bergen" } });
    await api.reaches("waiting", "Completed");
    const Env = { TOKEN: "secret:token" };
    const [task] = ENDED.result.Tasks;
    const { Job } = await api.run({ Type: "batch", Tasks: [{ ...task, Env }] });
    expect(Job.State.StateType).toBe("Completed");
  });
});
