import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { failureOf, stdoutOf } from "../support/api.ts";
import { fromRoot, runtimes, scratch } from "../support/environment.ts";
import { HELLO, wasmJob, wat } from "../support/guests.ts";
import { dunlin, up } from "../support/processes.ts";

const under = (limit) => ["/bin/sh", "-c", `ulimit ${limit} && exec "$@"`, "sh"];

/** Node's usual guard pages around one Wasm memory alone would take 10 GiB. */
const THREE_GIB = under(`-v ${3 * 2 ** 20}`);

const NO_DOCKER = ["--docker-host", "none"];

describe.skipIf(process.platform !== "linux")("under the system's limits", () => {
  test("with ulimit -v a small task runs, and a large one is refused at once with the cause", async () => {
    const hub = await up([...NO_DOCKER, "--memory", "8GiB"], { prefix: THREE_GIB });
    await hub.prints(/address space is limited to 3 GiB \(ulimit -v\).*LimitAS/);
    await expect.poll(() => hub.api.nodes()).toHaveLength(1);
    expect(stdoutOf(await hub.api.run(wasmJob(HELLO)))).toMatch(/^Hello/);

    const large = await hub.api.run(
      wasmJob(HELLO, [], { task: { Resources: { Memory: "3GiB" } } }),
    );
    expect(failureOf(large).Message).toMatch(/can't run Wasm tasks with more than .*ulimit -v/);
    expect(large.Executions.Items.filter(({ Run }) => Run > 0)).toEqual([]);
  });

  test.for([
    ["ulimit -v", THREE_GIB, /^problem.*limited to 3 GiB.*without `ulimit -v`.*LimitAS/],
    ["ulimit -s", under("-s 2048"), /^warning.*only 1 MiB of stack.*LimitSTACK/],
  ])("the doctor reports %s", async ([, prefix, expected]) => {
    const args = ["doctor", "-o", "json", "--data-dir", scratch(), ...NO_DOCKER];
    const findings = JSON.parse((await dunlin(args, { prefix }).done).stdout);
    const { Status, Message, Fix } = findings.find(({ Check }) => Check === "limits");
    expect(`${Status} ${Message} ${Fix}`).toMatch(expected);
  });

  test("the doctor finds no limit, until an installed agent runs with LimitAS", async () => {
    // From the build, where the runner's script is JavaScript.
    const { checkLimits } = await import(fromRoot("dist/agent/doctor/limits.js"));
    const { SystemFiles } = await import(fromRoot("dist/agent/fingerprint/system-files.js"));
    const root = scratch();
    expect(await checkLimits(new SystemFiles(root))).toMatchObject({ status: "ok" });

    const files = {
      "sys/fs/cgroup/system.slice/dunlin-agent.service/cgroup.procs": "41\n42\n",
      "proc/41/limits": `Max stack size  8388608  unlimited  bytes\nMax address space  ${2 ** 26}  ${2 ** 26}  bytes\n`,
    };
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
    expect(await checkLimits(new SystemFiles(root))).toMatchObject({
      status: "problem",
      message: expect.stringContaining(
        "can't run Wasm tasks, because its address space is limited to 64 MiB",
      ),
    });
  });

  test.for(runtimes().filter(({ executable }) => executable))(
    "on $name, endless recursion is a trap under a hard limit on the stack",
    async (runtime) => {
      const hub = await up(NO_DOCKER, { runtime, prefix: under("-s 4096") });
      await expect.poll(() => hub.api.nodes()).toHaveLength(1);
      const reply = await hub.api.run(wasmJob(wat('(func $f (export "_start") (call $f))')));
      expect(failureOf(reply)).toMatchObject({
        ErrorCode: "Trap",
        Message: "The task trapped: its call stack overflowed",
      });
    },
  );
});
