import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { filesIn } from "../support/api.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { HELLO, HELLO_PATH, SHELL, SHELL_PATH, wasmJob } from "../support/guests.ts";
import { ANY_PORTS, CLI, dunlin, fixedPorts, launch, serve, up } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

function fileWith(name, content) {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

test("package.json's bin is the built command", async () => {
  const { bin, version } = JSON.parse(readFileSync(fromRoot("package.json"), "utf8"));
  expect(fromRoot(bin.dunlin)).toBe(CLI);
  expect((await launch([CLI, "--version"]).done).stdout).toBe(`${version}\n`);
});

test("run and job run pass on the task's streams, and exit non-zero when it fails", async () => {
  const { cli } = await up();
  expect(await cli(["run", HELLO_PATH, "--", "--you"])).toEqual({
    code: 0,
    stdout: "Hello, --you!\n",
    stderr: "",
  });
  expect(await cli(["run", SHELL_PATH, "-e", "A=1", "env A", "warn careful", "exit 7"])).toEqual({
    code: 7,
    stdout: "1\n",
    stderr: expect.stringMatching(
      /^careful\nj-\w{8} Failed: The task exited with code 7\.\nHint: /,
    ),
  });
  expect(await cli(["run", SHELL_PATH, "exit 256"])).toMatchObject({ code: 1 });
  expect(await cli(["run", "LICENSE"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/is not a WebAssembly module.*must end in .js/s),
  });

  expect(await cli(["job", "run", "wasm-examples/hello/job.yaml"])).toMatchObject({
    code: 0,
    stdout: "Hello, fleet!\n",
  });
  expect(
    await cli(["job", "run", "-"], { input: stringify(wasmJob(SHELL, ["exit 2"])) }),
  ).toMatchObject({ code: 2 });
  const unplaceable = wasmJob(HELLO, [], { task: { Resources: { GPU: 1 } } });
  expect(await cli(["job", "run", "-"], { input: JSON.stringify(unplaceable) })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("needs 1 GPU"),
  });
});

test("a job can be detached, listed, described, read and stopped", async () => {
  const { cli, api } = await up(["--name", "pi"]);
  const { stdout } = await cli([
    "run",
    SHELL_PATH,
    "-d",
    "--name",
    "sleeper",
    "--label",
    "team=a",
    "echo zzz",
    "sleep 999999",
  ]);
  const id = stdout.trim();
  await api.run(wasmJob(HELLO));
  await expect.poll(() => api.logs(id)).toBe("zzz\n");

  expect((await cli(["job", "list"])).stdout).toMatch(
    /^ID +NAME +NAMESPACE +TYPE +STATE +CREATED\nj-\w{8} {2}- .*Completed.*\nj-\w{8} {2}sleeper .*Running.*\n$/,
  );
  expect(
    JSON.parse((await cli(["job", "list", "-l", "team=a", "-o", "json"])).stdout),
  ).toMatchObject([{ ID: id }]);
  expect((await cli(["job", "logs", "sleeper"])).stdout).toBe("zzz\n");
  expect(await cli(["job", "get", id])).toMatchObject({
    code: 66,
    stderr: expect.stringContaining("It is running"),
  });

  expect((await cli(["job", "stop", id.slice(0, 10), "--reason", "bedtime \x1b[2J"])).code).toBe(0);
  const described = (await cli(["job", "describe", "sleeper"])).stdout;
  expect(described).toMatch(/State +Stopped: bedtime \\x1b\[2J\n/);
  expect(described).toMatch(/Executions\n.*\n {2}e-\w{8} {2}0 +pi +Cancelled/);
  expect(described).toMatch(/History\n.*Submitted/);
  expect(await cli(["job", "logs", "-f", id])).toMatchObject({ code: 0, stdout: "zzz\n" });
});

test("job get saves each partition apart, and overwrites nothing", async () => {
  const { cli } = await up(["--name", "pi"]);
  await cli(["run", SHELL_PATH, "--name", "parts", "--count", "2", "env DUNLIN_PARTITION_INDEX"]);
  const saved = scratch();
  await cli(["job", "get", "parts", "--output-dir", saved]);
  expect(filesIn(saved)).toMatchObject({ "0-pi/stdout": "0\n", "1-pi/stdout": "1\n" });
  expect(await cli(["job", "get", "parts", "--output-dir", saved])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is not empty"),
  });
});

test("settings come from flags, then variables, then the file", async () => {
  const shared = scratch();
  const config = fileWith(
    "dunlin.yaml",
    `\ufeffname: from-file\r\ncpu: 3\r\nlog-level: WARN\r\nMemory: 1GiB\r\nlabels:\r\n  version: 1.10\r\nallow_paths: [${shared}]\r\n`,
  );
  const { cli } = await up(["--config", config, "--name", "from-flag"], {
    env: { DUNLIN_NAME: "from-variable", DUNLIN_CPU: "2" },
  });
  expect((await cli(["node", "list"])).stdout).toMatch(
    /\nfrom-flag +connected +0 +2 of 2 +1 GiB of 1 GiB .*version=1\.10\n$/,
  );
  expect((await cli(["node", "describe", "from"])).stdout).toMatch(
    new RegExp(`Allowed paths +${shared}\n`),
  );
});

test.for(["up", "orchestrator"])("%s says where the dashboard is", async (command) => {
  const flags = ["--data-dir", scratch(), "--advertise", "127.0.0.1", ...ANY_PORTS];
  const server = await serve([command, ...flags]);
  expect((await server.prints(/The dashboard is at (\S+)\n/))[1]).toBe(`${server.api.url}/`);
});

describe("one plain sentence explains", () => {
  test.for(["--api-port", "--mqtt-port", "--https-port"])("a busy %s", async (flag) => {
    const ports = await fixedPorts();
    await serve(["up", "--data-dir", scratch(), ...ports]);
    const port = ports[ports.indexOf(flag) + 1];
    expect(await dunlin(["up", "--data-dir", scratch(), ...ANY_PORTS, flag, port]).done).toEqual({
      code: 1,
      stdout: "",
      stderr: `Port ${port} is in use; stop whatever listens there, or choose another with ${flag}.\n`,
    });
  });

  test("a locked data directory", async () => {
    const directory = scratch();
    await serve(["up", "--data-dir", directory, ...ANY_PORTS]);
    for (const command of [["up", ...ANY_PORTS], ["agent"]]) {
      const { code, stderr } = await dunlin([...command, "--data-dir", directory]).done;
      expect([code, stderr]).toEqual([
        1,
        expect.stringMatching(
          /^Another Dunlin process is using \S+; stop it, or choose another --data-dir\.\n$/,
        ),
      ]);
    }
  });
});

test.for([
  [() => ["agent", "--data-dir", scratch()], 1, "has not joined a fleet yet"],
  [() => ["agent", "--data-dir", scratch(), "--join", "nonsense"], 1, "token is not whole"],
  [() => ["agent", "--data-dir", fileWith("file", "")], 1, "can't be made"],
  [() => ["agent", "--memory", "lots"], 2, "Write it like 128MiB"],
  [() => ["agent", "--memory", "512"], 2, "with its unit"],
  [() => ["job", "run", HELLO_PATH], 65, "dunlin run"],
  [() => ["agent", "--label", "oslo"], 2, "site=oslo"],
  [() => ["agent", "--config", fileWith("c.yaml", "lable: {a: b}")], 1, "Did you mean label?"],
  [
    () => ["agent", "--config", fileWith("c.yaml", "hold-bids: ALL\nMemory: lots\n")],
    1,
    'c.yaml: Memory: "lots" is not valid (line 2, column 1)',
  ],
  [() => ["up", "--data-dir", scratch(), "--api-cert", "c.pem"], 1, "go together"],
  [() => ["run", "missing.wasm"], 66, "Can't read missing.wasm: there is no such file"],
  [() => ["job", "run", fileWith("job.yaml", "Type: batch\nTask: []")], 65, "Did you mean Tasks?"],
  [
    () => [
      "job",
      "run",
      fileWith("job.yaml", stringify(wasmJob([], [], { params: { EntryModule: "x.wasm" } }))),
    ],
    65,
    "beside the job file",
  ],
  [() => ["job", "lsit"], 2, "Did you mean list?"],
])("mistake %# is explained without a stack trace", async ([args, code, message]) => {
  const result = await dunlin(args()).done;
  expect(result).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(message) });
  expect(result.stderr).not.toMatch(/^\s+at /m);
});

test("an agent of one fleet is not quietly taken for one of another", async () => {
  const directory = scratch();
  await (await serve(["up", "--data-dir", directory, ...ANY_PORTS])).kill();
  const token = (await (await up()).cli(["join-token"])).stdout.trim();
  rmSync(join(directory, "orchestrator"), { recursive: true });
  for (const command of [
    ["agent", "--join", token],
    ["up", ...ANY_PORTS],
  ]) {
    const result = await dunlin([...command, "--data-dir", directory]).done;
    expect(result).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("belongs to another fleet"),
    });
  }
});

test("a command says so when no orchestrator is there", async () => {
  const { code, stderr } = await dunlin(["node", "list", ...(await fixedPorts()).slice(0, 2)]).done;
  expect([code, stderr]).toEqual([69, expect.stringContaining("`dunlin up` starts a new one")]);
});

test("a slip on the command line is pointed out", async () => {
  const { cli } = await up(["--label", "site=oslo"]);
  const said = async (words) => (await cli(words.split(" "))).stderr;
  expect(await said("run gerp --detach")).toMatch(/Did you mean grep\?.*Failed: No node can run/s);
  expect(await said("run grep -s site=olso -i /var/log:/in -- x")).toMatch(
    /add --all.*does not match site=olso/s,
  );
  expect(await said("run grep -i error")).toContain("own flags go after --");
  expect(await said("join-token")).toContain("Only this machine can join");
  const input =
    "{Type: ops, Tasks: [{Name: a, Engine: {Type: wasm, Params: {EntryModule: grep}}}]}";
  expect((await cli(["job", "run", "-"], { input })).stderr).toContain(
    "Did you mean builtin:grep?",
  );
});

test("an ops job that lags says on which node, and why", async () => {
  const { api } = await up(["--name", "pi", "--allow-address", "127.0.0.1"]);
  const { url } = await webServer((_, response) => response.writeHead(503).end());
  const run = dunlin(["run", "copy", "--all", "-i", `${url}/a`], { env: { DUNLIN_API: api.url } });
  await run.prints(/has not ended. So far:\n +1 +running +pi: Trying again: /);
});
