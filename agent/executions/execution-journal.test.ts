import { expect, test } from "vitest";
import { systemRandom } from "../../core/platform/ids.ts";
import { Disk, Life, VirtualTime } from "../../test/simulation/world.ts";
import { Outbox } from "../link/outbox.ts";
import { Journal } from "../store/journal.ts";
import { keys } from "../store/layout.ts";
import { ExecutionJournal } from "./execution-journal.ts";
import { ExecutionStateMachine } from "./execution-state.ts";

test("a start shares one commit with the updates of other executions", async () => {
  const life = new Life(new VirtualTime());
  const disk = new Disk();
  const journal = await Journal.open(disk.open(life), { clock: life.clock, random: systemRandom });
  const stores = { journal, outbox: await Outbox.open(journal, life.clock) };
  const machine = new ExecutionStateMachine("preparing");
  const old = new ExecutionJournal("old", stores, new ExecutionStateMachine("pendingRestart"));
  const assignment = { execution: { executionId: "new" } };
  const commitsBefore = disk.commits;

  await new ExecutionJournal("new", stores, machine).reportStart(
    { phase: "running", assignment, run: 1 },
    [old.stage({ phase: "done" }), { report: { executionId: "old", type: "declined" } }],
  );

  expect(disk.commits - commitsBefore).toBe(1);
  expect(["old", "new"].map((id) => disk.read(keys.execution(id)).phase)).toEqual([
    "done",
    "running",
  ]);
  expect(stores.outbox.backlog.map(({ type }) => type)).toEqual(["declined", "started"]);
  expect(machine.state).toBe("running");
});
