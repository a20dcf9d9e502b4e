import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { CALL, encodeMessage } from "../../agent/engines/wasm/runner-protocol.ts";
import { encodeFrame } from "../../core/base/frames.ts";
import { commandToRun } from "../../core/platform/runtime.ts";
import { Api, filesIn } from "../support/api.ts";
import { available, fromRoot, outputOf, runtimes, scratch } from "../support/environment.ts";
import { HELLO, SHELL, SHELL_PATH, SPINNER, wasmJob } from "../support/guests.ts";
import {
  ANY_PORTS,
  dunlin,
  isRunning,
  launch,
  runnersOf,
  serve,
  up,
} from "../support/processes.ts";
import { RUNNER_SCRIPT } from "../support/sandbox.ts";

const SUMMARY = `sensor               readings      min     mean      max
freezer-celsius            24    -18.9    -18.2    -14.7
greenhouse-celsius         24     12.5     19.0     25.5
greenhouse-humidity        24     54.0     68.0     82.0
pump-bar                   24      2.1      2.4      2.7
`;

const ALL = runtimes();
const hasCurl = available("curl", outputOf("curl", "--version"));

describe.for(ALL)("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("Dunlin", () => {
    test.skipIf(!hasCurl)("runs its example, and the curl line that it prints works", async () => {
      const server = await up(["--example"], { runtime });
      const [, curl] = await server.prints(/^ {2}(curl .*)\n/m);
      expect(server.stdout).toContain(SUMMARY);
      expect(await launch(["sh", "-c", `${curl} -sS --noproxy '*'`]).done).toMatchObject({
        code: 0,
        stdout: expect.stringContaining("pump-bar: 24 readings, min 2.10, mean 2.42, max 2.70\n"),
      });

      const failing = `curl -sf --noproxy '*' -F module=@"$0" -F 'arg=exit 1' ${server.api.url}/api/v1/run`;
      expect((await launch(["sh", "-c", failing, SHELL_PATH]).done).code).toBe(22);
      expect((await server.kill("SIGTERM")).code).toBe(0);
    });

    test("keeps a node's link through a flood of reports", async () => {
      const { api, cli } = await serve(["orchestrator", "--data-dir", scratch(), ...ANY_PORTS], {
        runtime,
      });
      const token = (await cli(["join-token"])).stdout.trim();
      const agent = dunlin(["agent", "--data-dir", scratch(), "--join", token]);
      await agent.prints(/is connected/);
      const job = wasmJob(SHELL, ["flood 6000"], { Count: 100 });
      await Promise.all([api.run(job), api.run(job), api.run(job)]);
      expect((await api.ok("GET", "jobs")).Items.map(({ State }) => State.StateType)).toEqual(
        Array(3).fill("Completed"),
      );
      expect(agent.stderr).not.toContain("No link");
    });

    test("gives work to agents on every runtime, each joined with one token", async () => {
      const server = await up([], { runtime });
      const input = scratch();
      mkdirSync(join(input, "deep"));
      writeFileSync(join(input, "deep/note"), "a note\n");

      for (const agentRuntime of ALL.filter(({ executable }) => executable)) {
        const token = await server.cli(["join-token"]);
        expect(token.stdout).toMatch(/^\S+\n$/);
        const { name } = agentRuntime;
        const flags = [
          "--data-dir",
          scratch(),
          "--join",
          token.stdout.trim(),
          "--name",
          name,
          "--label",
          "joined=yes",
        ];
        const agent = dunlin(["agent", ...flags], { runtime: agentRuntime });
        await agent.prints(/is connected/);

        const commands = ["cat in/deep/note", "flood 100000", "write out/kept yes"];
        const run = await server.cli([
          "run",
          SHELL_PATH,
          "--name",
          name,
          "-s",
          `joined,Runtime=${name}`,
          "-u",
          `${input}:/in`,
          "-r",
          "/out",
          "--",
          ...commands,
        ]);
        expect(run, run.stderr).toMatchObject({
          code: 0,
          stdout: `a note\n${"x".repeat(100_000)}`,
        });
        expect(await server.api.executions(name)).toMatchObject([{ NodeID: name }]);

        const saved = join(scratch(), "results");
        expect((await server.cli(["job", "get", name, "--output-dir", saved])).code).toBe(0);
        expect(filesIn(saved)).toEqual({
          stdout: run.stdout,
          stderr: "",
          exitCode: "0",
          "out/kept": "yes\n",
        });
        expect((await agent.kill("SIGINT")).code).toBe(0);
      }
    });

    test("stays responsive beside an endless loop, kills it, and leaves no runner behind when killed itself", async () => {
      const server = await up(["--name", "pi"], { runtime });
      const spin = async () => {
        const id = await server.api.submit(wasmJob(SPINNER));
        await expect.poll(() => server.api.logs(id)).toBe("spinning\n");
        return id;
      };
      const id = await spin();
      const [spinning] = runnersOf(server);
      expect((await server.api.run(wasmJob(HELLO))).Job.State.StateType).toBe("Completed");
      await server.api.ok("DELETE", `jobs/${id}`);
      await expect.poll(() => isRunning(spinning)).toBe(false);

      await spin();
      const runners = runnersOf(server);
      expect(runners).not.toEqual([]);
      await server.kill();
      await expect.poll(() => runners.filter(isRunning)).toEqual([]);
    });

    test("without setpriv, a spinning runner still dies with its parent", async () => {
      const hostPath = join(scratch(), "spinner.wasm");
      writeFileSync(hostPath, SPINNER);
      const entry = { label: "spinner", names: [], location: { hostPath, writable: false } };
      const request = {
        entry,
        imports: [],
        importable: [],
        entrypoint: "_start",
        args: [],
        env: {},
        mounts: [],
        memoryBytesMax: 2 ** 20,
        diskBytesMax: 0,
      };
      const runner = [...commandToRun(runtime, RUNNER_SCRIPT), "--watch-parent"];
      const parent = launch(["sh", "-c", '"$@"; true', "sh", ...runner], {
        input: encodeFrame({ type: CALL, bytes: encodeMessage({ head: request }) }),
      });
      await parent.prints(/spinning/);
      const [pid] = runnersOf(parent);
      expect(isRunning(pid)).toBe(true);
      await parent.kill();
      await expect.poll(() => isRunning(pid)).toBe(false);
    });
  });
});

test.for([
  ["npm", "start", "--"],
  ["deno", "task", "start"],
])("%s %s runs the example, and stays up", async (command, { skip }) => {
  skip(!outputOf(command[0], "--version"));
  // In a group of its own, to be stopped the way that Ctrl-C does it.
  const start = launch([...command, "--data-dir", scratch(), ...ANY_PORTS], { detached: true });
  onTestFinished(() => void process.kill(-start.pid, "SIGINT"));
  const [, url] = await start.prints(/curl .* (http:\S+)\/api.*stays up/s);
  expect(start.stdout).toContain(SUMMARY);
  expect(await new Api(url).get("/api/v1/agent/alive")).toEqual({ Status: "OK" });
});

describe("the examples in other languages", () => {
  const built = (path) =>
    available(`${path} (see wasm-examples/README.md)`, existsSync(fromRoot("wasm-examples", path)));

  test.skipIf(!built("go/wordcount.wasm"))("Go walks a directory and writes a result", async () => {
    const server = await up();
    const { code, stdout, stderr } = await server.cli(["job", "run", "wasm-examples/go/job.yaml"]);
    expect([code, stdout]).toEqual([0, "97 lines, 97 words: /inputs/readings.csv\n"]);
    const saved = scratch();
    await server.cli(["job", "get", /j-\w+/.exec(stderr)[0], "--output-dir", saved]);
    expect(filesIn(saved)["outputs/counts.txt"]).toBe(stdout);

    const starved = await server.cli([
      "run",
      "wasm-examples/go/wordcount.wasm",
      "--memory",
      "16MiB",
      "-u",
      `${bigFile()}:/inputs/big`,
    ]);
    expect(starved.stderr).toContain("ran out of memory, with a limit of 16 MiB");
  });

  test.skipIf(!built("rust/threshold.wasm"))("Rust filters by a variable", async () => {
    const { stdout } = await (await up()).cli(["job", "run", "wasm-examples/rust/job.yaml"]);
    expect(stdout).toBe(
      [
        "02:00:00Z,greenhouse-humidity,81.5",
        "03:00:00Z,greenhouse-humidity,82.0",
        "04:00:00Z,greenhouse-humidity,81.5",
      ]
        .map((row) => `2026-06-01T${row}\n`)
        .join(""),
    );
  });

  test.skipIf(!built("c/checksum.wasm"))(
    "C computes the standard check value of CRC-32",
    async () => {
      const server = await up();
      const digits = join(scratch(), "digits");
      writeFileSync(digits, "123456789");
      const { stdout } = await server.cli([
        "run",
        "wasm-examples/c/checksum.wasm",
        "-u",
        digits,
        "--",
        "/inputs/digits",
      ]);
      expect(stdout).toBe("cbf43926 9 /inputs/digits\n");
      expect((await server.cli(["job", "run", "wasm-examples/c/job.yaml"])).stdout).toMatch(
        /^\w{8} \d+ \/inputs\/readings.csv\n$/,
      );
    },
  );
});

function bigFile() {
  const path = join(scratch(), "big");
  writeFileSync(path, Buffer.alloc(30_000_000));
  return path;
}
