import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { STDIN_BYTES_MAX } from "../../agent/engines/engine.ts";
import { componentPath, hasComponents } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { HELLO, SHELL_PATH, wasmJob, wat } from "../support/guests.ts";
import { runOn, useSandbox } from "../support/sandbox.ts";

/** Reads three bytes into two buffers, prints them in reverse order, and exits with what a poll says is left. */
const POLLER = wat(`
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\42\\00\\00\\00\\01\\00\\00\\00\\40\\00\\00\\00\\02\\00\\00\\00\\40\\00\\00\\00\\03\\00\\00\\00")
  (data (i32.const 136) "\\01")
  (func (export "_start")
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 2) (i32.const 32)))
    (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 32)))
    (drop (call $poll (i32.const 128) (i32.const 256) (i32.const 1) (i32.const 32)))
    (call $exit (i32.load (i32.const 272))))`);

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("standard input", () => {
    const sandbox = useSandbox(runtime);
    const run = (modulePath, args, stdin) =>
      runOn(sandbox.engine, wasmJob(HELLO, args), { modulePath, stdin });

    test.for([
      ["a module", SHELL_PATH],
      ...(hasComponents ? [["a component", componentPath("shell")]] : []),
    ])("reaches %s whole, ends, and is not left for the next run", async ([, path]) => {
      const most = randomBytes(STDIN_BYTES_MAX);
      const { stdout } = await run(path, ["stdin", "stdin"], most);
      expect([stdout.length, stdout.equals(most)]).toEqual([most.length, true]);
      const file = { hostPath: join(scratch(), "stdin"), writable: false };
      const more = Buffer.concat([most, most, Buffer.from("end")]);
      writeFileSync(file.hostPath, more);
      expect((await run(path, ["stdin", "stdin"], file)).stdout.equals(more)).toBe(true);
      await run(path, [], Buffer.from("unread"));
      for (const stdin of [undefined, new Uint8Array()])
        expect(String((await run(path, ["stdin", "echo end"], stdin)).stdout)).toBe("end\n");
    });

    test("fills each buffer of a read, and a poll says how much is left", async () => {
      const path = join(scratch(), "poller.wasm");
      writeFileSync(path, POLLER);
      const { code, stdout } = await run(path, [], Buffer.from("abcdefg"));
      expect([code, String(stdout)]).toEqual([4, "bca"]);
    });

    test("is refused past its limit", async () => {
      await expect(run(SHELL_PATH, [], new Uint8Array(STDIN_BYTES_MAX + 1))).rejects.toMatchObject({
        failure: { code: "InvalidInput" },
      });
    });
  });
});
