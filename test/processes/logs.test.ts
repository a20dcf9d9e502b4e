import { expect, test } from "vitest";
import { gate } from "../support/api.ts";
import { cableTo } from "../support/cable.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, fixedPorts, serve } from "../support/processes.ts";

async function pair() {
  const barrier = gate();
  const hubFlags = [
    "orchestrator",
    "--data-dir",
    scratch(),
    "--advertise",
    "127.0.0.1",
    ...(await fixedPorts()),
  ];
  const agentFlags = [
    "agent",
    "--data-dir",
    scratch(),
    "--name",
    "pi",
    "--cpu",
    "1",
    "--allow-path",
    `${barrier.directory}:rw`,
  ];
  const fleet = {
    barrier,
    startHub: async () => Object.assign(fleet, { hub: await serve(hubFlags) }),
    startAgent: (...flags) => Object.assign(fleet, { agent: dunlin([...agentFlags, ...flags]) }),
    submit: (script, more) =>
      fleet.hub.api.submit(wasmJob(SHELL, script, { task: barrier.task, ...more })),
    follow: (id) => dunlin(["job", "logs", "-f", id, "--api", fleet.hub.api.url]),
  };
  await fleet.startHub();
  fleet.startAgent("--join", await fleet.hub.joinToken());
  await fleet.agent.prints(/is connected/);
  return fleet;
}

test.for([
  ["batch", "one\ntwo\nthree\n"],
  ["ops", "pi: one\npi: two\npi: three\n"],
])(
  "a follower of a %s job reads on through an orchestrator's crash, with no repeat",
  async ([Type, expected]) => {
    const fleet = await pair();
    const id = await fleet.submit(
      ["echo one", "await gate/a", "echo two", "await gate/b", "echo three"],
      { Type },
    );
    const follower = fleet.follow(id);
    await follower.prints(/one/);
    await fleet.hub.kill();
    fleet.barrier.open("a");
    await fleet.startHub();
    await follower.prints(/two/);
    fleet.barrier.open("b");
    expect(await follower.done).toMatchObject({
      code: 0,
      stdout: expected,
      stderr: expect.stringContaining("lost the orchestrator"),
    });
    expect(await fleet.hub.api.logs(id, "?offset=6")).toBe(expected.slice(6));
  },
);

test("a follower with --tail misses nothing that is printed while it reconnects", async () => {
  const fleet = await pair();
  const { api } = fleet.hub;
  const script = ["echo old", "repeat 9999 await gate/# ; echo #"];
  const id = await fleet.submit(script, { Type: "service" });
  await expect.poll(() => api.logs(id)).toBe("pi: old\n");
  const cable = await cableTo(api.url);
  const follower = dunlin(["job", "logs", "-f", "--tail", id, "--api", cable.url]);
  let count = 0;
  const printAnother = () => {
    fleet.barrier.open(String(count++));
    return follower.stdout;
  };
  await expect.poll(printAnother, { interval: 100 }).not.toBe("");

  cable.cut({ isSilent: false });
  printAnother();
  const last = `pi: ${count - 1}\n`;
  await expect.poll(() => api.logs(id)).toContain(last);
  cable.mend();
  await follower.prints(new RegExp(last));
  expect(follower.stdout).not.toContain("old");
  expect((await api.logs(id)).slice(-follower.stdout.length)).toBe(follower.stdout);
});

test("what a service printed in each of its runs while offline arrives once and in order", async () => {
  const fleet = await pair();
  const id = await fleet.submit(
    ["echo start", "await gate/go", "append gate/runs x", "cat gate/runs"],
    { Type: "service" },
  );
  const follower = fleet.follow(id);
  await follower.prints(/start/);
  await fleet.hub.kill();
  fleet.barrier.open();
  await expect.poll(() => fleet.barrier.files().runs).toMatch(/^x\nx\n/);
  await fleet.startHub();
  const lines = ["start", "x", "start", "x", "x", "start", "x", "x", "x"]
    .map((line) => `pi: ${line}\n`)
    .join("");
  await expect.poll(() => follower.stdout.slice(0, lines.length)).toBe(lines);
});

test("a gap is marked where a power cut has cost output", async () => {
  const fleet = await pair();
  const script = ["echo begun", "await gate/go"];
  const [once, again] = [
    await fleet.submit(script),
    await fleet.submit(script, { Disconnect: { ReplaceAfter: "5m" } }),
  ];
  const followers = [fleet.follow(once), fleet.follow(again)];
  for (const follower of followers) await follower.prints(/begun/);
  await fleet.agent.kill();
  fleet.barrier.open();
  fleet.startAgent();
  expect(await Promise.all(followers.map(({ done }) => done))).toMatchObject([
    {
      stdout: "begun\n",
      stderr: expect.stringContaining("--- the rest of this log is missing from pi ---"),
    },
    {
      stdout: "begun\nbegun\n",
      stderr: expect.stringContaining("output that it had not sent is lost"),
    },
  ]);
});

test("following ends sensibly for a job that is queued, stopped, finished or impossible", async () => {
  const fleet = await pair();
  const { api } = fleet.hub;
  const big = { task: { ...fleet.barrier.task, Resources: { CPU: 1 } } };
  const first = await fleet.submit(["await gate/go", "echo first"], big);
  const [queued, stopped] = [
    await fleet.submit(["echo second"], big),
    await fleet.submit(["echo never"], big),
  ];
  const impossible = await api.submit(wasmJob(HELLO, [], { task: { Resources: { CPU: 99 } } }));
  const followers = [queued, stopped, impossible].map(fleet.follow);
  await followers[1].prints(/Waiting for a node/);
  await api.ok("DELETE", `jobs/${stopped}`);
  fleet.barrier.open();
  await api.wait(first);
  expect(
    await Promise.all([...followers, fleet.follow(first)].map(({ done }) => done)),
  ).toMatchObject([
    { code: 0, stdout: "second\n" },
    { code: 0, stdout: "", stderr: expect.stringContaining("Stopped on request") },
    { code: 0, stdout: "", stderr: expect.stringContaining("No node can run this job") },
    { code: 0, stdout: "first\n" },
  ]);
});
