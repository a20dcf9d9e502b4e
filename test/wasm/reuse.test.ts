import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { deferred } from "../../core/platform/promises.ts";
import { componentPath, hasHandlers } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { SHELL_PATH, wasmJob, wat } from "../support/guests.ts";
import { runOn, useSandbox } from "../support/sandbox.ts";

const Resources = { Memory: "1MiB" };
const cacheDirectory = scratch();

const WASI = `
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))`;

/** Reads one byte of stdin into the address 16. */
const READ_BYTE = `
  (i32.store (i32.const 0) (i32.const 16)) (i32.store (i32.const 4) (i32.const 1))
  (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))`;

/** It exits with 1 unless its state is clean. Then it changes that state, and acts on its stdin. */
const FORGETFUL = wat(`${WASI}
  (memory (export "memory") 1) (table 1 funcref) (data (i32.const 100) "a") (data $passive "b")
  (global $number (mut i64) (i64.const 7)) (global $vector (mut v128) (v128.const i64x2 0 0))
  (global $starts (mut i32) (i32.const 0))
  (func $start (global.set $starts (i32.add (global.get $starts) (memory.size))))
  (start $start) (elem declare func $start)
  (func $expect (param i32 i32) (if (i32.ne (local.get 0) (local.get 1)) (then (call $exit (i32.const 1)))))
  (func $asks (param i32) (result i32) (i32.eq (i32.load8_u (i32.const 16)) (local.get 0)))
  (func (export "_start")
    (call $expect (i32.load (i32.const 100)) (i32.const 0x61))
    (call $expect (i32.load (i32.const 50000)) (i32.const 0))
    (call $expect (i32.wrap_i64 (global.get $number)) (i32.const 7))
    (call $expect (v128.any_true (global.get $vector)) (i32.const 0))
    (call $expect (global.get $starts) (i32.const 1))
    (call $expect (ref.is_null (table.get 0 (i32.const 0))) (i32.const 1))
    (call $expect (memory.grow (i32.const 1)) (i32.const 1))
    (call $expect (i32.load (i32.const 131068)) (i32.const 0))
    (memory.init $passive (i32.const 0) (i32.const 0) (i32.const 1))
    ${READ_BYTE}
    (if (call $asks (i32.const 0x70)) (then (call $exit (i32.load (i32.const 131072)))))
    (if (call $asks (i32.const 0x67)) (then (loop $more (br_if $more (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))))
    (if (call $asks (i32.const 0x65)) (then (table.set 0 (i32.const 0) (ref.func $start))))
    (if (call $asks (i32.const 0x64)) (then (data.drop $passive)))
    (memory.fill (i32.const 20) (i32.const 1) (i32.sub (i32.mul (memory.size) (i32.const 65536)) (i32.const 20)))
    (global.set $number (i64.const 8)) (global.set $vector (v128.const i64x2 0 1)) (global.set $starts (i32.const 5))
    (if (call $asks (i32.const 0x74)) (then unreachable))
    (call $exit (memory.size)))`);

function fileOf(module) {
  const path = join(scratch(), "module.wasm");
  writeFileSync(path, module);
  return path;
}

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("instances that are used again", () => {
    const sandbox = Object.assign(useSandbox(runtime), { cacheDirectory });

    /** Fires the task once for each letter, which is its stdin. Gives each exit code or failure. */
    async function fire(letters, modulePath, { params, ...more } = {}) {
      const job = wasmJob([], [], { task: { Resources }, params });
      const ends = [];
      for (const letter of letters) {
        const run = { modulePath, triggeredBy: modulePath, stdin: Buffer.from(letter), ...more };
        const end = await runOn(sandbox.engine, job, run).catch(({ failure }) => failure);
        ends.push(end.code);
      }
      return ends;
    }

    test("a firing finds nothing of one that grew its memory, trapped, or changed a table or a segment", async () => {
      expect(await fire("---g-gt-e--d--", fileOf(FORGETFUL))).toEqual([
        ...[2, 2, 2, 16, 2, 16, "Trap", 2],
        ...[2, 2, 2, 2, 2, 2],
      ]);
    });

    test("the pages that an earlier firing added read as zero, and trap in any other execution", async () => {
      const path = fileOf(FORGETFUL);
      expect(await fire("p-gp", path)).toEqual(["Trap", 2, 16, 0]);
      expect(await fire("p", path, { triggeredBy: "another" })).toEqual(["Trap"]);
      expect(await fire("gggp", path, { triggeredBy: undefined })).toEqual([16, 16, 16, "Trap"]);
    });

    test("a start function that calls the host runs for each firing", async () => {
      const module = wat(`${WASI} (memory (export "memory") 1)
        (func $start ${READ_BYTE}) (start $start)
        (func (export "_start") (call $exit (i32.load8_u (i32.const 16))))`);
      expect(await fire("abcd", fileOf(module))).toEqual([97, 98, 99, 100]);
    });

    test("a module that has taken one of the added names still runs", async () => {
      const module =
        wat(`${WASI} (memory (export "memory") 1) (func (export "dunlin:start") unreachable)
        (func (export "_start") (call $exit (memory.grow (i32.const 1))))`);
      expect(await fire("---", fileOf(module))).toEqual([1, 1, 1]);
    });

    test("modules that share a memory agree on its size, and one that is replaced is loaded again", async () => {
      const directory = scratch();
      const writeLibrary = (pages) =>
        writeFileSync(
          join(directory, "lib.wasm"),
          wat(
            `(memory (export "memory") 1) (func (export "grow") (drop (memory.grow (i32.const ${pages}))))`,
          ),
        );
      const path = fileOf(
        wat(`${WASI} (import "lib" "memory" (memory 1)) (import "lib" "grow" (func $grow))
          (func (export "_start") (call $grow) (call $exit (memory.size)))`),
      );
      const options = {
        params: { ImportModules: ["/in/lib.wasm"] },
        mounts: [{ hostPath: directory, guestPath: "/in", writable: false }],
      };
      writeLibrary(2);
      expect(await fire("----", path, options)).toEqual([3, 3, 3, 3]);
      writeLibrary(4);
      expect(await fire("--", path, options)).toEqual([5, 5]);
    });

    test("each of several memories has its own size", async ({ skip }) => {
      skip(!(await sandbox.engine.wasmSupport()).features.includes("multi-memory"));
      const module = wat(`${WASI} (memory (export "memory") 1) (memory $second 3)
        (func (export "_start") (drop (memory.grow $second (i32.const 2)))
          (call $exit (i32.add (i32.mul (memory.size $second) (i32.const 10)) (memory.size))))`);
      expect(await fire("----", fileOf(module))).toEqual([51, 51, 51, 51]);
    });

    test("each firing has its own arguments and files", async () => {
      for (const word of ["one", "two", "three", "four"]) {
        const { stdout } = await runOn(sandbox.engine, wasmJob([], ["cat in/file"]), {
          modulePath: SHELL_PATH,
          triggeredBy: "shell",
          mounts: [{ hostPath: fileOf(word), guestPath: "/in/file", writable: false }],
        });
        expect(String(stdout)).toBe(word);
      }
    });

    /** Serves the component until the test ends. */
    async function serve(name, task) {
      const [listening, stopping] = [deferred(), new AbortController()];
      const printed = [];
      const Network = { Ports: [{ Name: "http", HostNetwork: "127.0.0.1" }] };
      const ended = runOn(sandbox.engine, wasmJob([], [], { task: { ...task, Network } }), {
        modulePath: componentPath(name),
        executionId: name,
        signal: stopping.signal,
        write: (_stream, bytes) => printed.push(Buffer.from(bytes)),
        announce: listening.resolve,
      }).catch(listening.reject);
      onTestFinished(() => {
        stopping.abort();
        return ended;
      });
      const [{ addresses }] = await listening.promise;
      const lines = () => String(Buffer.concat(printed)).trimEnd().split("\n");
      return { url: `http://${addresses[0]}`, lines };
    }

    describe.skipIf(!hasHandlers)("a handler", () => {
      test("remembers nothing in its memory, globals, table or handles, and keeps to its limit", async () => {
        const { url, lines } = await serve("forgetful", { Resources });
        const statuses = [];
        for (const letter of "p--sp-gg-tt-e--")
          statuses.push((await fetch(`${url}/${letter}`)).status);
        // The second `p` reads the pages that `s` added, which shows that its instance was reset.
        expect(statuses).toEqual([
          ...[500, 200, 200, 200, 200, 200],
          ...[216, 216, 200, 500, 500, 200, 200, 200, 200],
        ]);
        const states = lines().filter((line) => !line.startsWith("The handler crashed"));
        expect(states).toEqual(
          statuses.map(() => "data=0 blank=0 global=0 table=0 pages=1 grown=0 handle=3"),
        );
      });

      test("in Rust gives each of many clients its own answer, whatever the body's size", async () => {
        const { url } = await serve("rustService");
        const counts = [0, 1, 2, 3, 30_000, 70_000, 4, 400_000, 5, 6];
        const post = async (count) =>
          (await fetch(url, { method: "POST", body: "7 ".repeat(count) })).text();
        expect(await Promise.all(counts.map(post))).toEqual(
          counts.map((count) => (count ? `{"count":${count},"mean":7}` : "Send numbers.\n")),
        );
      });
    });
  });
});
