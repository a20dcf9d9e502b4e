import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { download, failureOf, filesIn, stdoutOf } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { dockerJob, hasDocker, useDocker } from "../support/docker.ts";
import { scratch } from "../support/environment.ts";
import { HELLO_PATH, publishingJob, SHELL, SHELL_PATH, wasmJob, wat } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { hasMinio, useMinio } from "../support/services.ts";

const cluster = useCluster({ network: "http" });

const NETWORK_HINT = "The task had no network. If it needs one, set Network";
const SLASHED_RESULT = { ResultPaths: [{ Name: "/outputs", Path: "/out" }] };

const TEMPLATE = `Name: greeting
Type: batch
Count: {{or (index . "count") "1"}}
Tasks:
  - Name: main
    Engine:
      Type: wasm
      Params:
        EntryModule: hello.wasm
        Parameters:
          - {{.who}}
`;

function folderWith(job) {
  const cwd = scratch();
  writeFileSync(join(cwd, "job.yaml"), typeof job === "string" ? job : JSON.stringify(job));
  copyFileSync(HELLO_PATH, join(cwd, "hello.wasm"));
  copyFileSync(SHELL_PATH, join(cwd, "shell.wasm"));
  return cwd;
}

const cli = (args, { env, cwd } = {}) =>
  dunlin(["job", ...args], { cwd, env: { DUNLIN_API: cluster.api.url, ...env } }).done;
const withFile = (job, command, flags = [], env = {}) =>
  cli([command, "job.yaml", ...flags], { cwd: folderWith(job), env });

describe("templates", () => {
  test.for(["run", "validate", "plan", "compare"])(
    "job %s refuses an unfilled variable, and takes -V",
    async (command) => {
      const before = (await cluster.api.get("jobs")).Items.length;
      const { code, stdout, stderr } = await withFile(TEMPLATE, command, [], { who: "ignored" });
      expect(code).toBe(65);
      expect(stdout + stderr).toMatch(/(11:13: )?The variable who has no value.*-V NAME=VALUE/s);
      expect((await cluster.api.get("jobs")).Items).toHaveLength(before);
      expect((await withFile(TEMPLATE, command, ["-V", "who=fleet"])).code).toBe(0);
    },
  );

  test("-E takes the environment, -V overrides it, and an unused name is pointed out", async () => {
    const env = { who: "environment" };
    expect((await withFile(TEMPLATE, "run", ["-E", "who", "-E", "count"], env)).stdout).toBe(
      "Hello, environment!\n",
    );
    const flags = ["-E", "*", "-V", 'who=a: "b" #c,cuont=2'];
    expect(await withFile(TEMPLATE, "run", flags, env)).toMatchObject({
      stdout: 'Hello, a: "b" #c!\n',
      stderr: expect.stringContaining('The variable "cuont" is not used'),
    });
  });

  test("--no-template leaves the braces, and so does the API, with a warning", async () => {
    const job = wasmJob(SHELL, ["echo {{.Names}}"]);
    expect((await withFile(job, "run", ["--no-template"])).stdout).toBe("{{.Names}}\n");
    const reply = await cluster.api.run(job);
    expect(stdoutOf(reply)).toBe("{{.Names}}\n");
    expect(reply.Warnings).toEqual([
      expect.stringContaining("{{.Names}} in Tasks[0].Engine.Params.Parameters[0]"),
    ]);
  });

  test.for([["run"], ["plan"], ["compare"], ["validate", "--online"]])(
    "job %s does not warn of braces that were asked for",
    async ([command, ...flags]) => {
      const job = wasmJob(SHELL, ["echo {{.Names}}"]);
      const { code, stdout, stderr } = await withFile(job, command, ["--no-template", ...flags]);
      expect(code).toBe(0);
      expect(stdout + stderr).not.toContain("Warning");
    },
  );
});

test("job validate --online fails for a type that no node offers", async () => {
  const job = wasmJob(SHELL, [], {
    task: {
      InputSources: [{ Target: "/in", Source: { Type: "s4" } }],
      Publisher: { Type: "locl" },
    },
  });
  expect((await withFile(job, "validate")).code).toBe(0);
  expect(await withFile(job, "validate", ["--online"])).toMatchObject({
    code: 65,
    stdout: expect.stringMatching(
      /^job.yaml:1:\d+: .*no source "s4".*no publisher "locl".*Did you mean local\?/s,
    ),
  });
});

test("a job with Bacalhau's spellings runs, is found by its label, and gives its result", async () => {
  const job = wasmJob(SHELL, ["write outputs/a.txt alpha"], {
    Labels: { "Job type": "demo" },
    task: { ...SLASHED_RESULT, Publisher: { Type: "local", Params: { TargetPath: "/data" } } },
  });
  const { JobID, Warnings } = await cluster.api.run(job);
  expect(Warnings).toEqual([expect.stringContaining("TargetPath has no effect")]);
  const listed = await cli(["list", "--labels", '"Job type"=demo', "-o", "json"]);
  expect(JSON.parse(listed.stdout).map(({ ID }) => ID)).toEqual([JobID]);
  const directory = scratch();
  await cli(["get", JobID, "--output-dir", directory]);
  expect(filesIn(directory)).toMatchObject({ "outputs/a.txt": "alpha\n" });
});

describe.skipIf(!hasMinio())("S3", () => {
  const minio = useMinio();

  test("a result's leading slash does not reach the keys", async () => {
    const { api } = await clusterOf({ pi: { s3: minio.account() } });
    const Params = { Bucket: await minio.bucket(), Key: "run", Encoding: "plain" };
    await api.run(publishingJob("s3", Params, ["write out/a.txt alpha"], { task: SLASHED_RESULT }));
    expect(await minio.keys(Params.Bucket)).toContain("run/outputs/a.txt");
  });
});

describe("the hint at Network", () => {
  const hintOf = async (job) => failureOf(await cluster.api.run(job)).Hint;

  test("is in the command's output and in the history", async () => {
    const job = wasmJob(SHELL, ["exit 3"], { Name: "offline" });
    expect((await withFile(job, "run")).stderr).toContain(NETWORK_HINT);
    expect((await cli(["history", "offline"])).stdout).toContain(NETWORK_HINT);
  });

  test("follows a crash too", async () => {
    const crash = wat('(memory (export "memory") 1) (func (export "_start") unreachable)');
    expect(await hintOf(wasmJob(crash))).toContain(NETWORK_HINT);
  });

  test("is left out where the network can't be the cause", async () => {
    const Network = { Type: "HTTP", Domains: ["example.com"] };
    const readyMade = { params: { EntryModule: "builtin:grep" } };
    for (const job of [
      wasmJob(SHELL, ["exit 3"], { task: { Network } }),
      wasmJob(SHELL, [], readyMade),
    ])
      expect(await hintOf(job)).toMatch(/AllowedExitCodes\.$/);
  });
});

describe.skipIf(!hasDocker())("a container", () => {
  const docker = useDocker("bacalhau");

  test("gets dotted variables and empty arguments, and is told of its missing network", async () => {
    const { api } = await clusterOf({ pi: { dockerSockets: [docker.socket] } });
    const script =
      'tr "\\0" "\\n" < /proc/1/environ | grep mode | sort; echo "[$1]"; echo a > /out/a; exit 1';
    const params = {
      Parameters: ["sh", "-c", script, "sh", null],
      EnvironmentVariables: ["cluster.mode=single", "mode = spaced"],
    };
    const task = { ...SLASHED_RESULT, Env: { "log.mode-a": "quiet" } };
    const reply = await api.run(dockerJob("", { params, task }));
    expect(stdoutOf(reply)).toBe("cluster.mode=single\nlog.mode-a=quiet\nmode = spaced\n[]\n");
    expect(failureOf(reply).Hint).toContain(NETWORK_HINT);
    const [{ Params }] = (await api.get(`jobs/${reply.JobID}/results`)).Items;
    expect(await download(Params.URL)).toMatchObject({ "outputs/a": "a\n" });
  });
});
