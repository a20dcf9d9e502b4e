import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { filesIn, gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { hasDocker, IMAGE, useDocker } from "../support/docker.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { SHELL, SHELL_PATH, wasmJob } from "../support/guests.ts";
import { launch, up } from "../support/processes.ts";

const BIN = process.env.BACALHAU_BIN;
if (!BIN) process.stderr.write("SKIPPED: Bacalhau's CLI. Set BACALHAU_BIN to its path.\n");

/** The CLI with a home of its own. It talks to this orchestrator and to nothing else. */
function bacalhauFor({ url }) {
  const home = scratch();
  const unset = Object.keys(process.env).filter((name) => /^(BACALHAU|OTEL)_/.test(name));
  const settings = {
    ...Object.fromEntries(unset.map((name) => [name, undefined])),
    HOME: home,
    XDG_CONFIG_HOME: home,
    BACALHAU_DIR: join(home, "data"),
    BACALHAU_API_HOST: "127.0.0.1",
    BACALHAU_API_PORT: new URL(url).port,
    BACALHAU_DISABLEANALYTICS: "true",
    BACALHAU_UPDATECONFIG_INTERVAL: "0",
    // `version` looks for an update whatever the interval.
    BACALHAU_UPDATE_CHECKER_ENDPOINT: `${url}/no-updates`,
    AWS_EC2_METADATA_DISABLED: "true",
  };
  const start = (args, { env, input } = {}) =>
    launch([BIN, ...args], { cwd: home, input, env: { ...settings, ...env } });
  async function ok(...args) {
    const { code, stdout, stderr } = await start(args).done;
    expect(code, stdout + stderr).toBe(0);
    // Its first commands also tell how they set up its home, and 1.6.0 ends with an empty line.
    return stdout
      .replace(/^(Initializing repo|Migrat(ing|ed|ion)) .*\n/gm, "")
      .replace(/\n\n$/, "\n");
  }
  const json = async (...args) => JSON.parse(await ok(...args, "--output", "json"));
  return {
    start,
    ok,
    json,
    submit: async (...args) => (await ok(...args.toSpliced(2, 0, "--id-only"))).trim(),
    isOld: async () => /v1\.6\./.test(await ok("version", "--client")),
    async results(id) {
      const directory = scratch();
      await ok("job", "get", id, "--output-dir", directory);
      return filesIn(directory);
    },
  };
}

function jobFile(job) {
  const path = join(scratch(), "job.json");
  writeFileSync(path, JSON.stringify({ Count: 1, ...job }));
  return path;
}

describe.skipIf(!BIN)("Bacalhau's CLI", () => {
  test("runs a job file, and shows the job in every way", async () => {
    const { api } = await clusterOf({ pi: {} });
    const cli = bacalhauFor(api);
    const script = ["echo hello", "warn careful", "mkdir out/deep", "write out/deep/a data"];
    const task = { ResultPaths: [{ Name: "out", Path: "/out" }], Publisher: { Type: "local" } };
    const file = jobFile(wasmJob(SHELL, script, { Name: "first", Labels: { a: "b" }, task }));
    const [id] = /j-[\w-]{36}/.exec(await cli.ok("job", "run", file));
    expect(await api.state(id)).toMatchObject({ StateType: "Completed" });

    expect(await cli.ok("job", "list")).toMatch(/wasm.*batch.*Completed/);
    expect(await cli.json("job", "list", "--labels", "a=b")).toMatchObject([{ ID: id }]);
    expect(await cli.ok("job", "describe", id.slice(0, 10))).toMatch(/Completed.*hello/s);
    expect(await cli.ok("job", "executions", id)).toMatch(/pi.*Completed/);
    expect((await cli.json("job", "history", id)).at(-1).Event.Details.NewState).toBe("Completed");
    expect(await cli.ok("job", "logs", id)).toBe("hello\ncareful\n");
    expect(await cli.results(id)).toEqual({
      stdout: "hello\n",
      stderr: "careful\n",
      exitCode: "0",
      "out/deep/a": "data\n",
    });
    if (await cli.isOld()) return;

    await cli.ok("job", "rerun", "first");
    expect((await api.wait(id)).Job).toMatchObject({ Version: 2 });
    expect(await cli.json("job", "versions", "first")).toHaveLength(2);
    const changed = jobFile(wasmJob(SHELL, script, { Name: "first", Labels: { a: "c" }, task }));
    expect(await cli.ok("job", "run", "--dry-run", changed)).toContain('+ Labels.a: "c"');
  });

  test("wasm run takes a module, inputs and variables, and joins the results", async () => {
    const data = scratch();
    writeFileSync(join(data, "a"), "input\n");
    const cli = bacalhauFor((await clusterOf({ pi: { allowedPaths: [data] } })).api);
    const id = await cli.submit(
      ...["wasm", "run", "--count", "2", "--input", `file://${data}:/in`, "--env", "A=b"],
      ...["--constraints", "name=pi", "--publisher", "local", SHELL_PATH, "cat in/a", "env A"],
    );
    expect((await cli.results(id)).stdout).toBe("input\nb\ninput\nb\n");
  });

  test("follows a log, stops a job, and says why one fails", async () => {
    const door = gate();
    const { api } = await clusterOf({ pi: { allowedPaths: [`${door.directory}:rw`] } });
    const cli = bacalhauFor(api);
    const gated = wasmJob(SHELL, ["echo one", "await gate/go", "echo two"], { task: door.task });
    const follower = cli.start(["job", "run", "--follow", jobFile(gated)]);
    await follower.prints(/one\n/);
    door.open();
    expect((await follower.done).code).toBe(0);
    expect(follower.stdout).toContain("\none\ntwo\n");

    const service = jobFile(wasmJob(SHELL, ["sleep 999999"], { Type: "service" }));
    const id = await cli.submit("job", "run", service);
    await cli.ok("job", "stop", id);
    expect(await api.state(id)).toMatchObject({ StateType: "Stopped" });

    const failed = await cli.start(["wasm", "run", SHELL_PATH, "exit 3"]).done;
    expect(failed.stdout + failed.stderr).toContain("job failed");
    expect(await cli.start(["job", "logs", "j-nope"]).done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("j-nope"),
    });
  });

  test("lists, describes and approves nodes, and tells the version", async () => {
    const cluster = await clusterOf({ pi: {} });
    const joinToken = () => cluster.joinToken({ approves: false });
    await cluster.startAgent({ name: "newcomer", joinToken });
    await expect.poll(() => cluster.api.nodeRegistry()).toMatchObject({ newcomer: "PENDING" });
    const cli = bacalhauFor(cluster.api);

    expect(await cli.ok("node", "list")).toMatch(/newcomer.*PENDING.*pi.*APPROVED.*CONNECTED/s);
    expect(await cli.json("node", "list", "--filter-approval", "pending")).toHaveLength(1);
    expect(await cli.ok("node", "describe", "pi")).toContain("NodeID: pi");
    await cli.ok("node", "approve", "newcomer", "--message", "ours");
    expect((await cluster.api.get("nodes/newcomer")).Node.Membership).toBe("APPROVED");
    const { GitVersion } = await cluster.api.get("/api/v1/agent/version");
    expect(await cli.ok("version")).toContain(GitVersion);
  });

  test("needs an API token where everyone does", async () => {
    const { api, server } = await clusterOf({ pi: {} }, { apiAuth: "all" });
    const token = readFileSync(server.firstTokenPath, "utf8").trim();
    const cli = bacalhauFor(api);
    const codeOf = async (options) => (await cli.start(["job", "list"], options).done).code;
    expect(await codeOf()).toBe(1);
    expect(await codeOf({ input: "dunlin_wrong\n" })).toBe(1);
    if (!(await cli.isOld())) expect(await codeOf({ env: { BACALHAU_API_KEY: token } })).toBe(0);
    expect(await codeOf({ input: `${token}\n` })).toBe(0);
    expect(await cli.ok("wasm", "run", "--follow", SHELL_PATH, "echo kept")).toMatch(/kept\n$/);
  });

  test.for(runtimes())("reads a log from an orchestrator on $name", async (runtime, { skip }) => {
    if (!runtime.executable) skip();
    const cli = bacalhauFor((await up([], { runtime })).api);
    const id = await cli.submit("wasm", "run", SHELL_PATH, "echo hello");
    expect(await cli.ok("job", "logs", "--follow", id)).toBe("hello\n");
    expect(await cli.results(id)).toMatchObject({ stdout: "hello\n" });
  });

  describe.skipIf(!BIN || !hasDocker())("with Docker", () => {
    const docker = useDocker();

    test("docker run runs a container, and job get fetches its output", async () => {
      const cli = bacalhauFor((await clusterOf({ pi: { dockerSockets: [docker.socket] } })).api);
      const id = await cli.submit(
        ...["docker", "run", "--env", "A=b", "--workdir", "/tmp", "--output", "out:/out"],
        ...["--publisher", "local", IMAGE, "--", "sh", "-c", "echo $A $PWD; echo data > /out/a"],
      );
      expect(await cli.results(id)).toMatchObject({ stdout: "b /tmp\n", "out/a": "data\n" });
    });
  });
});
