import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { download, gate } from "../support/api.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, SHELL, SPINNER, wasmJob } from "../support/guests.ts";
import { dunlin, fixedPorts, runnersOf, serve } from "../support/processes.ts";

/** An orchestrator and an agent in processes of their own, each of which can be killed and started again. */
async function pair() {
  const barrier = gate();
  const agentDirectory = scratch();
  const hubFlags = [
    "orchestrator",
    "--data-dir",
    scratch(),
    "--advertise",
    "127.0.0.1",
    ...(await fixedPorts()),
  ];
  const fleet = {
    barrier,
    work: () => readdirSync(join(agentDirectory, "agent/work")),
    async startHub() {
      fleet.hub = await serve(hubFlags);
      fleet.api = fleet.hub.api;
    },
    startAgent(...flags) {
      fleet.agent = dunlin([
        "agent",
        "--data-dir",
        agentDirectory,
        "--cpu",
        "1",
        "--allow-path",
        `${barrier.directory}:rw`,
        ...flags,
      ]);
    },
  };
  await fleet.startHub();
  fleet.startAgent("--join", await fleet.hub.joinToken());
  await fleet.agent.prints(/is connected/);
  return fleet;
}

const REPLACEABLE = { Disconnect: { ReplaceAfter: "5m" } };

test("a killed orchestrator keeps its running and waiting jobs, and gets the results made meanwhile", async () => {
  const fleet = await pair();
  const task = {
    ...fleet.barrier.task,
    Resources: { CPU: 1 },
    ResultPaths: [{ Name: "out", Path: "/out" }],
  };
  const running = await fleet.api.submit(
    wasmJob(SHELL, ["append gate/starts x", "await gate/go", "write out/a kept"], { task }),
  );
  const waiting = await fleet.api.submit(wasmJob(HELLO));
  await expect.poll(fleet.barrier.files).toEqual({ starts: "x\n" });

  await fleet.hub.kill();
  fleet.barrier.open();
  // The run has ended and is on disk once the agent tries to upload it. Then that dies too.
  await fleet.agent.prints(/A transfer was interrupted/);
  await fleet.agent.kill();
  fleet.startAgent();
  await fleet.startHub();

  const { Executions } = await fleet.api.wait(running);
  expect(Executions.Items).toMatchObject([{ Run: 1, ComputeState: { Name: "Completed" } }]);
  expect(await download(Executions.Items[0].PublishedResult.Params.URL)).toMatchObject({
    "out/a": "kept\n",
    exitCode: "0",
  });
  expect(fleet.barrier.files().starts).toBe("x\n");
  expect((await fleet.api.wait(waiting)).Job.State.StateType).toBe("Completed");
  await expect.poll(fleet.work).toEqual([]);
});

test("a killed agent starts an interrupted task again, unless its job runs at most once", async () => {
  const fleet = await pair();
  const job = (name, more) =>
    wasmJob(SHELL, ["echo begun", `append gate/${name} x`, "await gate/go", "echo done"], {
      task: fleet.barrier.task,
      ...more,
    });
  const [again, once] = [
    await fleet.api.submit(job("again", REPLACEABLE)),
    await fleet.api.submit(job("once")),
  ];
  await expect.poll(fleet.barrier.files).toEqual({ again: "x\n", once: "x\n" });
  await expect.poll(() => fleet.api.logs(once)).toBe("begun\n");

  await fleet.agent.kill();
  fleet.startAgent();
  await expect.poll(() => fleet.barrier.files().again).toBe("x\nx\n");
  fleet.barrier.open();

  expect((await fleet.api.wait(again)).Executions.Items).toMatchObject([
    { Run: 2, RunOutput: { Stdout: "begun\ndone\n" } },
  ]);
  expect((await fleet.api.wait(once)).Job.State).toMatchObject({
    StateType: "Failed",
    Message: expect.stringContaining("at most once"),
  });
  expect(fleet.barrier.files().once).toBe("x\n");
  expect(await fleet.api.logs(once)).toMatch(/^begun\n--- the rest of this log is missing/);
});

test("a runner that is killed from outside is the node's failure, and the task is tried again", async () => {
  const fleet = await pair();
  const id = await fleet.api.submit(wasmJob(SPINNER));
  await expect.poll(() => fleet.api.logs(id)).toBe("spinning\n");
  for (const pid of runnersOf(fleet.agent)) process.kill(pid, "SIGKILL");
  await expect
    .poll(() => fleet.api.executions(id))
    .toMatchObject([
      { ComputeState: { Details: { FailureType: "NodeError", ErrorCode: "RunnerDied" } } },
      { ComputeState: { Name: "Running" } },
    ]);
});

test("no accepted job is lost when both sides are killed in turn under load", async () => {
  const fleet = await pair();
  const accepted = new Map();
  for (let round = 0; round < 6; round++) {
    const goal = accepted.size + 15;
    const submissions = Array.from({ length: 40 }, async (_, n) => {
      const word = `${round}-${n}`;
      const reply = await fleet.api
        .call("POST", "jobs", wasmJob(HELLO, [word]))
        .catch(() => undefined);
      if (reply?.status === 200) accepted.set(reply.body.JobID, word);
      if (accepted.size === goal) await (round % 2 ? fleet.agent : fleet.hub).kill();
    });
    await Promise.all(submissions);
    if (round % 2) fleet.startAgent();
    else await fleet.startHub();
    await fleet.api.wait([...accepted.keys()].at(-20) ?? [...accepted.keys()][0]);
  }

  for (const [id, word] of accepted) {
    const { Executions } = await fleet.api.wait(id);
    const completed = Executions.Items.filter(
      ({ ComputeState }) => ComputeState.Name === "Completed",
    );
    expect(completed.map(({ RunOutput }) => RunOutput.Stdout)).toEqual([`Hello, ${word}!\n`]);
  }
  expect(accepted.size).toBeGreaterThanOrEqual(90);
});
