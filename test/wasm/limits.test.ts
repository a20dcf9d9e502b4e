import { existsSync, linkSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { RunError } from "../../core/base/failure.ts";
import { OUTPUT_BYTES_MAX } from "../../core/base/frames.ts";
import { NODE, runtimes, scratch } from "../support/environment.ts";
import { HELLO, hostPath, inline, SHELL, SPINNER, wat } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const EXIT = `(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))`;
const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };

/** Grows a page at a time until it is refused, and exits with how many it has. */
const GROWER = wat(`${EXIT} (memory 1)
  (func (export "_start")
    (loop $more (br_if $more (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))
    (call $exit (memory.size)))`);

/** One struct type. The assembler in use does not write these. */
const GC_MODULE = Buffer.from("0061736d010000000105015f017f00", "hex");

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("limits", () => {
    const { run, latestWorkspace } = useSandbox(runtime);

    test("memory stops at each run's own limit", async () => {
      const withMemory = (Memory) => run(GROWER, [], { task: { Resources: { Memory } } });
      expect(await withMemory("1MiB")).toMatchObject({
        exitCode: 16,
        failure: { type: "TaskError", code: "MemoryLimit" },
      });
      expect(await withMemory("4MiB")).toMatchObject({
        exitCode: 64,
        failure: { code: "MemoryLimit" },
      });
    });

    test("one refused allocation explains the crash that follows, and no other crash", async () => {
      const crashAfter = (pages) =>
        run(
          wat(
            `(memory 1) (func (export "_start") (drop (memory.grow (i32.const ${pages}))) unreachable)`,
          ),
        );
      expect((await crashAfter(60_000)).failure.code).toBe("MemoryLimit");
      expect((await crashAfter(1)).failure.code).toBe("Trap");
    });

    test("a guest that copes with a refusal completes", async () => {
      const guest = wat(
        `(memory 1) (func (export "_start") (drop (memory.grow (i32.const 60000))))`,
      );
      expect(await run(guest)).toMatchObject({ exitCode: 0, failure: undefined });
    });

    test("a module that starts above the limit never starts", async () => {
      const { failure } = await run(wat(`(memory 4096) (func (export "_start"))`));
      expect(failure).toMatchObject({
        code: "MemoryLimit",
        message: expect.stringContaining("256 MiB"),
      });
    });

    test("imported modules share the one limit", async () => {
      const params = { ImportModules: [{ Source: inline(wat("(memory 3)")), Alias: "lib" }] };
      const { exitCode } = await run(GROWER, [], {
        params,
        task: { Resources: { Memory: "1MiB" } },
      });
      expect(exitCode).toBe(1 + (16 - 1 - 3) / 2);
    });

    test.runIf(process.platform === "linux")(
      "memory that a guest makes the host hold counts too",
      async () => {
        const directory = scratch();
        // With one letter beyond Latin-1, a name takes twice the memory for the same work.
        const nameOf = (n) => `ŋ${n}`.padEnd(250, "x");
        // Links, since so many files take some file systems half a minute.
        writeFileSync(join(directory, "file"), "");
        for (let n = 0; n < 16_000; n++)
          linkSync(join(directory, "file"), join(directory, nameOf(n)));
        const task = { InputSources: [hostPath(directory, "/d")], Resources: { Memory: "4MiB" } };
        const { failure } = await run(SHELL, ["repeat 500 peek d", "sleep 20000"], { task });
        expect(failure).toMatchObject({
          code: "MemoryLimit",
          message: expect.stringContaining("far more than"),
        });
      },
    );

    test("a directory that has grown counts as disk after it is emptied", async () => {
      const name = "n".repeat(240);
      const churn = (n) => [
        `mkdir out/${n}`,
        `repeat 100 fill out/${n}/#${name} 0`,
        `repeat 100 rm out/${n}/#${name}`,
      ];
      const { failure } = await run(SHELL, Array.from({ length: 40 }, (_, n) => churn(n)).flat(), {
        task: { ...OUT, Resources: { Disk: "1MiB" } },
      });
      // Some file systems do shrink a directory, and then nothing is owed.
      const staysLarge = statSync(join(latestWorkspace(), "1/0")).size > 20_000;
      expect(failure?.code).toBe(staysLarge ? "DiskLimit" : undefined);
    });

    // The agent packs them, whatever the runner runs on.
    test.runIf(runtime === NODE)("packing huge results ends when the task is stopped", async () => {
      const stop = new AbortController();
      const task = { ...OUT, Resources: { Disk: "200GiB" } };
      const running = run(
        SHELL,
        ["write out/a x", "resize out/a 100000000000"],
        { task },
        stop.signal,
      );
      await expect.poll(() => existsSync(join(latestWorkspace(), "result.tar.gz"))).toBe(true);
      stop.abort(new RunError("Stopped", "stopped", ""));
      expect(await running).toMatchObject({
        failure: { code: "Stopped" },
        sealed: { publishes: false },
      });
    });

    test("tables stop growing, together", async () => {
      const guest = wat(`${EXIT} (table $a 0 funcref) (table $b 0 externref)
        (func (export "_start")
          (loop $more (br_if $more (i32.ne (table.grow $a (ref.null func) (i32.const 10000)) (i32.const -1))))
          (loop $more (br_if $more (i32.ne (table.grow $b (ref.null extern) (i32.const 10000)) (i32.const -1))))
          (call $exit (i32.add (table.size $a) (table.size $b))))`);
      expect(await run(guest)).toMatchObject({
        exitCode: 500_000,
        failure: { code: "TableLimit" },
      });
      expect((await run(wat("(table 9000000 funcref)"))).failure.code).toBe("TableLimit");
    });

    test.for([
      ["memory64", () => wat("(memory i64 1)")],
      [
        "more than 16 memories",
        () => wat(`(import "a" "b" (memory 1)) ${"(memory 1)".repeat(16)}`),
      ],
      ["a table of exceptions", () => wat("(table 1 exnref)")],
      ["shared memory", () => wat("(memory 1 1 shared)")],
      ["shared memory", () => wat(`(import "env" "memory" (memory 1 1 shared))`)],
      ["Wasm GC", () => GC_MODULE],
      ["exceptions that carry references", () => wat("(tag (param externref))")],
    ])("%s is refused by name", async ([feature, module]) => {
      expect((await run(module())).failure).toMatchObject({
        type: "InvalidRequest",
        code: "UnsupportedFeature",
        message: expect.stringContaining(feature),
      });
    });

    test("disk stops at the limit, in results and in host paths alike", async () => {
      const directory = scratch();
      const task = {
        ...OUT,
        InputSources: [hostPath(directory, "/host", true)],
        Resources: { Disk: "1MiB" },
      };
      expect(
        (await run(SHELL, ["fill out/a 524288", "fill host/b 524288"], { task })).failure,
      ).toBeUndefined();
      const { failure } = await run(SHELL, ["fill out/a 524288", "fill host/c 9999999"], { task });
      expect(failure).toMatchObject({ type: "TaskError", code: "DiskLimit" });
      expect(statSync(join(directory, "c")).size).toBe(524_288);
    });

    test.for([
      ["holes", ["write out/a x", "resize out/a 99999999"]],
      ["empty files", ["repeat 1000 fill out/# 0"]],
      ["directories", ["repeat 1000 mkdir out/#"]],
      ["deleted files that are still open", ["repeat 9 fill out/a 500000 ; hold out/a ; rm out/a"]],
      ["hard links in the results", ["fill out/a 500000", "repeat 9 ln out/a out/#"]],
    ])("%s count as disk", async ([, commands]) => {
      const { failure } = await run(SHELL, commands, {
        task: { ...OUT, Resources: { Disk: "1MiB" } },
      });
      expect(failure?.code).toBe("DiskLimit");
    });

    test("deleting its own files gives a guest room, and deleting the host's does not", async () => {
      const directory = scratch();
      writeFileSync(join(directory, "old"), Buffer.alloc(2_000_000));
      const task = { InputSources: [hostPath(directory, "/d", true)], Resources: { Disk: "1MiB" } };
      const churn = "repeat 9 fill d/a 400000 ; fill d/b 400000 ; mv d/a d/b ; rm d/b";
      expect((await run(SHELL, [churn], { task })).failure).toBeUndefined();
      expect((await run(SHELL, ["rm d/old", "fill d/new 1500000"], { task })).failure.code).toBe(
        "DiskLimit",
      );
    });

    test("results nested past any path's length are left out and named, and are still removed", async () => {
      const name = "d".repeat(200);
      const { failure, sealed, cleanUp } = await run(
        SHELL,
        ["flood 20000", "cd out", `repeat 40 mkdir ${name} ; cd ${name}`],
        { task: OUT },
      );
      expect(failure).toBeUndefined();
      expect(sealed.outcome.filesLeft).toContain("paths that are too long were left out");
      expect(readdirSync(latestWorkspace())).toContain("log");
      await cleanUp();
      expect(existsSync(latestWorkspace())).toBe(false);
    });

    test("open files are capped, and closed ones don't count", async () => {
      const task = { InputSources: [{ Source: inline(""), Target: "/a" }] };
      expect(
        (await run(SHELL, ["repeat 2000 cat a", "repeat 500 hold a"], { task })).failure,
      ).toBeUndefined();
      expect((await run(SHELL, ["repeat 600 hold a"], { task })).failure.code).toBe(
        "OpenFilesLimit",
      );
    });

    test("output is capped, and what fitted is kept", async () => {
      const { failure, sealed } = await run(SHELL, ["repeat 999 flood 999999999"]);
      expect(failure.code).toBe("OutputLimit");
      expect(sealed.outcome.output.stdoutBytes).toBe(OUTPUT_BYTES_MAX);
    });

    test("an endless loop is killed at its timeout, and the next task runs", async () => {
      const { failure } = await run(SPINNER, [], { task: { Timeouts: { ExecutionTimeout: 1 } } });
      expect(failure).toMatchObject({ type: "TaskError", code: "ExecutionTimeout" });
      expect((await run(HELLO)).stdout).toBe("Hello, world!\n");
    });

    test("a sleeping guest is killed when it is stopped", async () => {
      const directory = scratch();
      const stop = new AbortController();
      const task = { InputSources: [hostPath(directory, "/d", true)] };
      const running = run(
        SHELL,
        ["echo before", "write d/ready x", "sleep 9999999"],
        { task },
        stop.signal,
      );
      await expect.poll(() => readdirSync(directory)).toEqual(["ready"]);
      stop.abort(new RunError("Stopped", "stopped", ""));
      expect(await running).toMatchObject({ stdout: "before\n", failure: { type: "Aborted" } });
    });

    test("endless recursion is a trap", async () => {
      const { failure } = await run(wat(`(func $f (export "_start") (call $f) (call $f))`));
      expect(failure).toMatchObject({
        code: "Trap",
        message: expect.stringMatching(/call stack/i),
      });
    });

    test("a guest can't undo its exit by catching it", async () => {
      const guest = wat(
        `${EXIT} (func (export "_start") (try (do (call $exit (i32.const 7))) (catch_all)))`,
      );
      expect((await run(guest)).exitCode).toBe(7);
    });
  });
});
