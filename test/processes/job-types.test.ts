import { renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesIn, form } from "../support/api.ts";
import { scratch } from "../support/environment.ts";
import { SHELL, SHELL_PATH, wasmJob } from "../support/guests.ts";
import { dunlin, up } from "../support/processes.ts";

/** The node a, and the node b in a process of its own. */
async function twoNodes(flagsOfA = [], flagsOfB = []) {
  const server = await up(["--name", "a", ...flagsOfA]);
  const token = (await server.cli(["join-token"])).stdout.trim();
  await dunlin([
    "agent",
    "--data-dir",
    scratch(),
    "--join",
    token,
    "--name",
    "b",
    ...flagsOfB,
  ]).prints(/is connected/);
  return server;
}

const sortedLines = (text) => text.trimEnd().split("\n").sort();

test("run --all shows each node's lines under its name, and saves each node's results apart", async () => {
  const { cli } = await twoNodes([], ["--label", "site.name=oslo"]);
  const run = await cli([
    "run",
    SHELL_PATH,
    "--all",
    "--name",
    "who",
    "env DUNLIN_NODE_ID",
    "env BACALHAU_NODE_LABEL_SITE_NAME",
    "flood 3",
  ]);
  expect([run.code, run.stderr]).toEqual([0, ""]);
  expect(sortedLines(run.stdout)).toEqual([
    "a: (unset)",
    "a: a",
    "a: xxx",
    "b: b",
    "b: oslo",
    "b: xxx",
  ]);

  const saved = scratch();
  await cli(["job", "get", "who", "--output-dir", saved]);
  expect(filesIn(saved)).toMatchObject({
    "a/stdout": "a\n(unset)\nxxx",
    "b/stdout": "b\noslo\nxxx",
  });
});

test("every device's logs can be searched with no compiler, and a rerun takes only the nodes that were left", async () => {
  // One path, which each agent may read only when it leads into the directory that it allows.
  const [ofA, ofB] = [scratch(), scratch()];
  const path = join(scratch(), "logs");
  symlinkSync(ofA, path);
  writeFileSync(join(ofA, "app.log"), "fine\nERROR disk\n");
  const { cli, api } = await twoNodes(["--allow-path", ofA], ["--allow-path", ofB]);

  const first = await cli([
    "run",
    "grep",
    "--all",
    "--name",
    "search",
    "-i",
    `${path}:/in`,
    "--",
    "-i",
    "error",
  ]);
  expect(first).toMatchObject({
    code: 0,
    stdout: "a: /in/app.log:ERROR disk\n",
    stderr: expect.stringMatching(/1 +skipped +b: does not allow reading/),
  });
  expect((await cli(["job", "nodes", "search"])).stdout).toMatch(
    /^NODE .*\na +Completed +0 +e-\w{8}\nb +Skipped +- +e-\w{8} +does not allow/,
  );
  expect((await cli(["job", "describe", "search"])).stdout).toMatch(
    /Completed: 1 of 2 nodes completed, 1 skipped\n.*\nNodes\n/s,
  );

  writeFileSync(join(ofB, "app.log"), "nothing matches\n");
  symlinkSync(ofB, `${path}.new`);
  renameSync(`${path}.new`, path);
  expect(await cli(["job", "rerun", "search", "--failed"])).toMatchObject({ code: 0, stdout: "" });
  expect((await api.get("jobs/search/nodes")).Items).toMatchObject([
    { NodeID: "b", State: "Completed" },
  ]);
  expect(await cli(["job", "rerun", "search", "--failed"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no node that failed"),
  });
});

test("a ready-made module runs from a form or a job file too", async () => {
  const { api } = await up();
  const body = form([
    ["module", "builtin:tail"],
    ["arg", "-n"],
    ["arg", "1"],
    ["arg", "/inputs/a"],
    ["input", "1\n2\n", "a"],
  ]);
  expect(await (await api.fetch("/api/v1/run", { method: "POST", body })).text()).toBe("2\n");
  const misspelt = await api.call(
    "POST",
    "jobs",
    wasmJob([], [], { params: { EntryModule: "builtin:gerp" } }),
  );
  expect(misspelt).toMatchObject({ status: 400, body: { Hint: "Did you mean grep?" } });
});

test("a daemon is left running, its logs are followed on all nodes at once, and a rerun restarts it", async () => {
  const { cli, api } = await twoNodes();
  const job = wasmJob(SHELL, ["echo up", "sleep 999999"], {
    Name: "watch",
    Type: "daemon",
    Update: { HealthyAfter: "10ms" },
  });
  expect(await cli(["job", "run", "-"], { input: JSON.stringify(job) })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("until it is stopped"),
  });

  const following = dunlin(["job", "logs", "-f", "watch", "--api", api.url]);
  await expect.poll(() => sortedLines(following.stdout)).toEqual(["a: up", "b: up"]);
  expect((await cli(["job", "rerun", "watch"])).code).toBe(0);
  const twice = ["a: up", "a: up", "b: up", "b: up"];
  await expect.poll(() => sortedLines(following.stdout)).toEqual(twice);
  await cli(["job", "stop", "watch"]);
  expect(sortedLines((await following.done).stdout)).toEqual(twice);
});
