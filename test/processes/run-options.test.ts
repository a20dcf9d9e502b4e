import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shellWord } from "../../core/base/messages.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { needsOf, whyUnfit } from "../../core/model/fit.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { commandToRun } from "../../core/platform/runtime.ts";
import { form } from "../support/api.ts";
import { clusterOf, useCluster } from "../support/cluster.ts";
import { MiB } from "../support/disks.ts";
import { NODE, runtimes, scratch } from "../support/environment.ts";
import { HELLO, hostPath, SHELL, SHELL_PATH, wasmJob, wat } from "../support/guests.ts";
import { CLI, dunlin, launch } from "../support/processes.ts";
import { infoWith } from "../support/scheduler.ts";

const directory = scratch();
const cluster = useCluster(
  { name: "pi-7", labels: { site: "oslo" }, allowedPaths: [directory] },
  { name: "pi-9", labels: { Pool: "gpu" } },
  { name: "gateway-1a2b3c" },
);
const env = () => ({ DUNLIN_API: cluster.api.url });
const run = (args, options) => dunlin(["run", ...args], { env: env(), ...options }).done;
const lines = (text) => text.trimEnd().split("\n").sort();

function file(name, content) {
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

/** Runs a shell command that has `dunlin`, and in which `run` is `dunlin run` with the test guest. */
function inShell(script, runtime = NODE) {
  const command = commandToRun(runtime, CLI).map(shellWord).join(" ");
  const functions = `dunlin() { ${command} "$@"; }; run() { dunlin run ${shellWord(SHELL_PATH)} "$@"; }`;
  return launch(["sh", "-c", `${functions}; ${script}`], { env: env() }).done;
}

async function post(fields, api = cluster.api) {
  const body = form([["module", SHELL, "shell.wasm"], ...fields]);
  const response = await api.fetch("/api/v1/run", { method: "POST", body });
  const [exitCode, skipped] = ["Exit-Code", "Skipped-Nodes"].map((name) =>
    response.headers.get(`Dunlin-${name}`),
  );
  return { status: response.status, exitCode, skipped, text: await response.text() };
}

describe("standard input", () => {
  test("reaches a script on each node, past the limit of a message", async () => {
    const script = file(
      "count.js",
      `let bytes = 0; for await (const chunk of process.stdin) bytes += chunk.length; console.log(bytes);`,
    );
    const { stdout, stderr } = await run([script, "--all", "--memory", "16MiB"], {
      input: randomBytes(20 * MiB),
    });
    expect(lines(stdout)).toEqual(
      ["gateway-1a2b3c", "pi-7", "pi-9"].map((name) => `${name}: ${20 * MiB}`),
    );
    expect(stderr).toContain("Read 20 MiB from stdin");
  });

  test("comes byte for byte from a redirected file, without a notice", async () => {
    const bytes = randomBytes(2 * MiB + 1);
    const { stdout, stderr } = await inShell(`run stdin < ${file("random", bytes)} | sha256sum`);
    expect([stdout, stderr]).toEqual([`${sha256(bytes)}  -\n`, ""]);
  });

  test("is refused past the upload limit, even if it never ends", async () => {
    const { code, stderr } = await inShell("yes | run stdin");
    expect([code, stderr]).toEqual([
      65,
      expect.stringContaining("Standard input is larger than the 64 MiB"),
    ]);
  });

  test.for(runtimes().filter(({ executable }) => executable))(
    "on $name, waits for a slow pipeline and not for a pipe that is only left open",
    async (runtime) => {
      const fifo = join(scratch(), "fifo");
      const [slow, idle] = await Promise.all([
        inShell("(sleep 3; echo late) | run stdin", runtime),
        inShell(`mkfifo ${fifo}; run stdin 'echo ran' <> ${fifo}`, runtime),
      ]);
      if (process.platform === "linux") expect(slow.stdout).toBe("late\n");
      expect(idle).toEqual({
        code: 0,
        stdout: "ran\n",
        stderr: expect.stringContaining("Nothing arrived on stdin"),
      });
    },
  );

  test("is left to a `while read` loop, or else the command says that it took it", async () => {
    const list = file("list", "a\nb\n");
    const loop = (flag) => `while read word; do run ${flag} "echo $word" stdin; done`;
    const [redirected, declined, taken] = await Promise.all(
      [
        `${loop("")} < ${list}`,
        `cat ${list} | ${loop("--no-stdin")}`,
        `cat ${list} | ${loop("")}`,
      ].map((script) => inShell(script)),
    );
    if (process.platform === "linux") expect(redirected.stderr).toContain("a partly read file");
    expect(redirected.stdout).toBe("a\nb\n");
    expect([declined.stdout, declined.stderr]).toEqual(["a\nb\n", ""]);
    expect(taken.stderr).toContain(
      "Read 2 B from stdin for the task. In a `while read` loop, add --no-stdin.",
    );
    const rest = await inShell(`{ read header; run --stdin stdin; } < ${list}`);
    expect([rest.stdout, rest.stderr]).toEqual(["b\n", ""]);
  });

  test("comes from a job's file, text or source", async () => {
    const job = (Stdin) =>
      wasmJob(SHELL, ["stdin"], { Type: "ops", Nodes: ["pi-7"], task: { Stdin } });
    const SourcePath = file("given.txt", "from a file\n");
    const jobs = [
      { File: "given.txt" },
      { Text: "søme text\n" },
      { Source: hostPath(SourcePath).Source },
      { Source: hostPath(directory).Source },
    ];
    const path = file("jobs.yaml", jobs.map((each) => JSON.stringify(job(each))).join("\n---\n"));
    const { stdout, stderr } = await dunlin(["job", "run", path], { env: env() }).done;
    expect(stdout).toBe("from a file\nsøme text\nfrom a file\n");
    expect(stderr).toContain("The task's Stdin is not one regular file");
  });

  test("is left unread by `job run`, which says so, unless the job names it", async () => {
    const jobFile = (name, task) => file(name, JSON.stringify(wasmJob(SHELL, ["stdin"], { task })));
    const plain = `dunlin job run ${jobFile("plain.json", {})}`;
    const reading = `dunlin job run ${jobFile("reading.json", { Stdin: { File: "/dev/stdin" } })}`;
    const notice = expect.stringContaining("The job gets nothing from stdin");
    const ended = await Promise.all(
      [
        `echo left | { ${plain}; cat; }`,
        `${plain} < ${file("redirected", "a\n")}`,
        `echo left | ${plain} --no-stdin`,
        `${plain} < /dev/null`,
        `echo taken | ${reading}`,
      ].map((script) => inShell(script)),
    );
    expect(ended.map(({ stdout, stderr }) => [stdout, stderr])).toEqual([
      ["left\n", notice],
      ["", notice],
      ["", ""],
      ["", ""],
      ["taken\n", ""],
    ]);
  });

  test("is read anew by each run of a cron trigger", async () => {
    const task = { Stdin: { Text: "tick\n" } };
    const Trigger = { Cron: "* * * * * *" };
    const id = await cluster.api.submit(
      wasmJob(SHELL, ["stdin"], { Type: "daemon", Nodes: ["pi-9"], Trigger, task }),
    );
    const log = async () =>
      (await cluster.api.fetch(`/api/v1/orchestrator/jobs/${id}/logs`)).text();
    await expect.poll(log).toMatch(/^(pi-9: tick\n){2,}$/);
    await cluster.api.ok("DELETE", `jobs/${id}`);
  });

  test("comes from a form, as a file or as text", async () => {
    const large = "x".repeat(2 * MiB);
    expect(
      (
        await post([
          ["arg", "stdin"],
          ["stdin", large, "-"],
        ])
      ).text === large,
    ).toBe(true);
    expect(
      (
        await post([
          ["arg", "stdin"],
          ["stdin", "typed"],
        ])
      ).text,
    ).toBe("typed");
  });

  test("is refused as a form's text if it is not UTF-8, since its bytes would change", async () => {
    const boundary = "b".repeat(40);
    const part = (names, value) =>
      `--${boundary}\r\nContent-Disposition: form-data; ${names}\r\n\r\n${value}\r\n`;
    const parts = [part('name="module"', "builtin:tail"), part('name="stdin"', "caf\xe9")];
    const reply = await cluster.api.fetch("/api/v1/run", {
      method: "POST",
      headers: { "Content-Type": `multipart/form-data; boundary=${boundary}` },
      body: Buffer.from(`${parts.join("")}--${boundary}--\r\n`, "latin1"),
    });
    expect(reply.status).toBe(400);
    expect(await reply.text()).toContain("-F stdin=@FILE");
  });

  test.for([
    [{ task: { Stdin: { File: "a", Text: "b" } } }, "exactly one of File, Text and Source"],
    [{ task: { Stdin: { Source: hostPath("/a", "/", true).Source } } }, "is only read"],
    [
      { Type: "daemon", Trigger: { MQTT: { Topic: "a" } }, task: { Stdin: { Text: "b" } } },
      "each message is the standard input",
    ],
  ])("is refused where it can't work (%#)", ([options, message]) => {
    expect(() => readSubmission(wasmJob(HELLO, [], options))).toThrow(message);
  });
});

describe("a program's name", () => {
  /** Prints its arguments as WASI gives them, each with its terminating zero. */
  const ARGV = wat(`
    (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "args_get" (func $get (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 1)
    (data (i32.const 0) "\\00\\01\\00\\00")
    (func (export "_start")
      (drop (call $sizes (i32.const 8) (i32.const 4)))
      (drop (call $get (i32.const 64) (i32.const 256)))
      (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))`);

  test("is argv[0], and is otherwise empty", async () => {
    const path = file("argv.wasm", ARGV);
    expect((await run([path, "--program-name", "ls", "x"])).stdout).toBe("ls\0x\0");
    expect((await run([path, "x"])).stdout).toBe("\0x\0");
  });

  test.for([
    [["a.js", "--program-name", "x"], "A script takes no program name"],
    [["a.js", "--entrypoint", "x"], "A script takes no entrypoint"],
    [["alpine", "--program-name", "x"], "A container takes no program name"],
  ])("and an entrypoint are refused where they mean nothing (%#)", async ([args, message]) => {
    file("a.js", "");
    const { code, stderr } = await run(args, { cwd: directory });
    expect([code, stderr]).toEqual([65, expect.stringContaining(message)]);
  });
});

test.for([
  ["Stdin", { task: { Stdin: { Text: "a" } } }],
  ["ProgramName", { params: { ProgramName: "ls" } }],
])(
  "an older agent is not given a job with %s, which other jobs don't store",
  ([field, options]) => {
    const [plain, newer] = [{}, options].map(
      (each) => readSubmission(wasmJob(HELLO, [], each)).spec,
    );
    const whyNot = (spec) =>
      whyUnfit(needsOf(spec, spec.Tasks[0]), {
        ...infoWith(),
        sources: ["inline"],
        features: ["grace-period"],
      });
    expect([whyNot(plain), whyNot(newer)]).toEqual([
      undefined,
      `would ignore ${field} (its agent needs an upgrade)`,
    ]);
    expect(JSON.stringify(plain)).not.toMatch(/Stdin|ProgramName|Nodes/);
  },
);

describe("named nodes", () => {
  const both = [
    ["node", "pi-9"],
    ["node", "pi-7"],
  ];

  test("one node, in any pool, gives its output, exit code and failure unchanged", async () => {
    const args = [SHELL_PATH, "--node", "pi-9", "echo hi"];
    expect(await run(args)).toEqual({ code: 0, stdout: "hi\n", stderr: "" });
    const failed = await run([...args, "exit 3"]);
    expect(failed).toEqual({
      code: 3,
      stdout: "hi\n",
      stderr: expect.stringMatching(/^\S+ Failed: .*code 3/),
    });
    expect(
      await post([
        ["node", "pi-9"],
        ["arg", "echo hi"],
      ]),
    ).toMatchObject({ status: 200, text: "hi\n" });
  });

  test("several nodes prefix their lines, in the command and over HTTP", async () => {
    const { stdout } = await run([
      SHELL_PATH,
      "--node",
      "pi-9",
      "--node",
      "pi-7",
      "--node",
      "pi-9",
      "echo hi",
    ]);
    expect(lines(stdout)).toEqual(["pi-7: hi", "pi-9: hi"]);
    expect(await post([...both, ["arg", "echo hi"], ["arg", "warn noise"]])).toEqual({
      status: 200,
      exitCode: "0",
      skipped: null,
      text: "pi-7: hi\npi-9: hi\n",
    });
    expect(
      lines(
        (
          await post([
            ["all", "true"],
            ["arg", "echo hi"],
          ])
        ).text,
      ),
    ).toEqual(["gateway-1a2b3c: hi", "pi-7: hi", "pi-9: hi"]);
    const failed = await post([...both, ["arg", "warn oh"], ["arg", "exit 3"]]);
    expect(failed).toMatchObject({ status: 422, exitCode: "3" });
    expect(failed.text).toMatch(
      /^pi-7: oh\npi-9: oh\nFailed on pi-7: .*\nFailed on pi-9: .*\nFailed: 0 of 2/,
    );
  });

  test("an unknown name is refused at once, with a suggestion", async () => {
    const { code, stderr } = await run([SHELL_PATH, "--node", "gateway"]);
    expect([code, stderr]).toEqual([
      65,
      expect.stringMatching(/no node is named "gateway".*Did you mean gateway-1a2b3c\?/s),
    ]);
    expect(await post([["node", "py-7"]])).toMatchObject({
      status: 400,
      text: expect.stringContaining("Did you mean pi-7?"),
    });
    for (const fields of [
      [["node", ""]],
      [["all", "maybe"]],
      [
        ["all", "true"],
        ["node", "pi-7"],
      ],
    ])
      expect((await post(fields)).status).toBe(400);
    expect(() => readSubmission(wasmJob(HELLO, [], { Nodes: ["pi-7"] }))).toThrow(
      "is for an ops job or a daemon",
    );
    expect(() => readSubmission(wasmJob(HELLO, [], { Type: "ops", Nodes: [] }))).toThrow("Nodes");
  });

  test("a named node that does not match the selector fails the job", async () => {
    const { status, text } = await post([...both, ["selector", "site=oslo"], ["arg", "echo hi"]]);
    expect([status, text]).toEqual([
      422,
      expect.stringMatching(/^pi-7: hi\nSkipped on pi-9: does not match site=oslo\n/),
    ]);
  });

  test("an offline node fails a job that names it, unless the job waits, and not a job for all", async () => {
    const own = await clusterOf({ a: {}, b: {} });
    await own.nodes.b.close();
    await expect
      .poll(async () => (await own.api.nodes()).map(({ Connection }) => Connection))
      .toContain("DISCONNECTED");
    expect(await post([["node", "b"]], own.api)).toMatchObject({
      status: 422,
      text: expect.stringMatching(/^Failed: b is disconnected.*QueueTimeout/s),
    });
    expect(
      await post(
        [
          ["node", "a"],
          ["node", "b"],
        ],
        own.api,
      ),
    ).toMatchObject({ status: 422, skipped: "1" });
    expect(await post([["all", "true"]], own.api)).toMatchObject({ status: 200, skipped: "1" });
    const task = { Timeouts: { QueueTimeout: "5m" } };
    const id = await own.api.submit(wasmJob(HELLO, [], { Type: "ops", Nodes: ["b"], task }));
    await own.addAgent({ directory: own.nodes.b.directory });
    await own.api.reaches(id, "Completed");
  });

  test("a daemon moves when its next version names another node", async () => {
    const submit = (node) =>
      cluster.api.submit(
        wasmJob(SHELL, ["sleep 600000"], {
          Name: "d",
          Type: "daemon",
          Nodes: [node],
          Update: { HealthyAfter: "1ms" },
        }),
      );
    const running = async () =>
      (await cluster.api.ok("GET", "jobs/d/nodes")).Items.filter(
        ({ State }) => State === "Running",
      ).map(({ NodeID }) => NodeID);
    for (const node of ["pi-7", "pi-9"]) {
      await submit(node);
      await expect.poll(running).toEqual([node]);
    }
    await cluster.api.ok("DELETE", "jobs/d");
  });

  test("are completed, and shown by a dry run", async () => {
    const { stdout } = await dunlin(["__complete", "--", "run", "x.js", "--node", "pi"], {
      env: env(),
    }).done;
    expect(lines(stdout)).toEqual(["pi-7", "pi-9"]);
    const plan = await run([SHELL_PATH, "--node", "pi-7", "--dry-run"]);
    expect(plan.stdout).toMatch(/pi-9.*is not among the job's Nodes/);
  });
});
