import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { errnoOf, OPEN, RIGHT } from "../../agent/engines/wasm/wasip1/abi.ts";
import { ROOT_FD, Wasi } from "../../agent/engines/wasm/wasip1/wasi.ts";
import { packArchive } from "../../core/platform/archive.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { HELLO, hostPath, inline, SHELL, wat } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const wasi = (name, params) =>
  `(import "wasi_snapshot_preview1" "${name}" (func $${name} (param ${params}) (result i32)))`;
const EXIT = `(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))`;
const ADDER = wat(
  `(func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))`,
);

/** Exits with 2 + 3, by way of the module of that name. */
const callerOf = (name) =>
  wat(`(import "${name}" "add" (func $add (param i32 i32) (result i32))) ${EXIT}
    (func (export "_start") (call $exit (call $add (i32.const 2) (i32.const 3))))`);

async function archiveOf(files) {
  const entries = Object.entries(files).map(([name, bytes]) => ({
    name,
    content: { size: bytes.length, read: () => [bytes] },
  }));
  return inline(await buffer(packArchive(entries)), "application/gzip");
}

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("a module", () => {
    const { run } = useSandbox(runtime);

    test("gets its arguments and both kinds of environment", async () => {
      const options = {
        task: { Env: { A: "from Env", C: "" } },
        params: { EnvironmentVariables: { A: "overridden", b: "blåbær 🫐" } },
      };
      const { stdout, stderr } = await run(
        SHELL,
        [
          "env A",
          "env b",
          "env C",
          "warn  two  spaces",
          "env DUNLIN_PARTITION_COUNT",
          "env BACALHAU_JOB_ID",
        ],
        options,
      );
      expect(stdout).toBe("from Env\nblåbær 🫐\n\n1\nj-1\n");
      expect(stderr).toBe(" two  spaces\n");
    });

    test("exits with 0 by returning, and fails on a code that is not allowed", async () => {
      expect(await run(wat(`(func (export "_start"))`))).toMatchObject({
        exitCode: 0,
        failure: undefined,
      });
      expect(await run(SHELL, ["exit 3"])).toMatchObject({
        exitCode: 3,
        failure: { type: "NonZeroExit" },
        sealed: { publishes: true },
      });
      for (const AllowedExitCodes of [[0, 3], "any"]) {
        expect(await run(SHELL, ["exit 3"], { task: { AllowedExitCodes } })).toMatchObject({
          exitCode: 3,
          failure: undefined,
        });
      }
    });

    test("starts fresh each time", async () => {
      const counter = wat(`${EXIT} (memory 1) (global $n (mut i32) (i32.const 0))
        (func (export "_start")
          (global.set $n (i32.add (global.get $n) (i32.const 1)))
          (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 10)))
          (call $exit (i32.add (global.get $n) (i32.load (i32.const 0)))))`);
      expect([(await run(counter)).exitCode, (await run(counter)).exitCode]).toEqual([11, 11]);
    });

    test("starts at its Entrypoint, after its constructors", async () => {
      const reactor = wat(`${EXIT} (global $code (mut i32) (i32.const 1))
        (func (export "_initialize") (global.set $code (i32.const 9)))
        (func (export "report") (call $exit (global.get $code)))`);
      expect((await run(reactor, [], { params: { EntryPoint: "report" } })).exitCode).toBe(9);
      expect((await run(reactor)).failure).toMatchObject({
        code: "MissingEntrypoint",
        hint: expect.stringContaining('"report"'),
      });
    });

    test("can be named by its path among the inputs, or by a directory that holds one", async () => {
      const InputSources = [
        { Source: inline(HELLO), Target: "/bin/hello.wasm" },
        { Source: await archiveOf({ "a.wasm": HELLO, README: Buffer.from("") }), Target: "/one" },
        { Source: await archiveOf({ "a.wasm": HELLO, "b.wasm": HELLO }), Target: "/two" },
      ];
      const from = (EntryModule) =>
        run([], [], { task: { InputSources }, params: { EntryModule } });
      for (const module of [
        "/bin/hello.wasm",
        "bin/hello.wasm",
        "/one",
        { Source: await archiveOf({ main: HELLO }) },
      ]) {
        expect((await from(module)).stdout).toBe("Hello, world!\n");
      }
      expect((await from("/two")).failure.message).toBe(
        "EntryModule /two is a directory with 2 .wasm files",
      );
      expect((await from("/one/none.wasm")).failure.message).toBe(
        "EntryModule /one/none.wasm does not exist",
      );
    });

    test("on the node's disk is compiled again when it changes", async () => {
      const path = join(scratch(), "m.wasm");
      const exitWith = (code) => {
        writeFileSync(
          path,
          wat(`${EXIT} (func (export "_start") (call $exit (i32.const ${code})))`),
        );
        return run([], [], { params: { EntryModule: hostPath(path) } });
      };
      expect([(await exitWith(4)).exitCode, (await exitWith(5)).exitCode]).toEqual([4, 5]);
    });

    test("imports from others by alias or by path", async () => {
      const mounted = {
        InputSources: [{ Source: inline(ADDER), Target: "/lib/math.wasm", Alias: "sums" }],
      };
      const runs = [
        await run(callerOf("math"), [], {
          params: { ImportModules: [{ Source: inline(ADDER), Alias: "math" }] },
        }),
        await run(callerOf("math"), [], {
          task: mounted,
          params: { ImportModules: ["/lib/math.wasm"] },
        }),
        await run(callerOf("sums"), [], { task: mounted }),
        await run(callerOf("lib/math.wasm"), [], { task: mounted }),
      ];
      expect(runs.map(({ exitCode }) => exitCode)).toEqual([5, 5, 5, 5]);
    });

    test("can use a memory that it imports from another", async () => {
      const guest = wat(`(import "env" "memory" (memory 1)) ${wasi("fd_write", "i32 i32 i32 i32")}
        (data (i32.const 0) "\\08\\00\\00\\00\\02\\00\\00\\00hi")
        (func (export "_start") (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16))))`);
      const ImportModules = [{ Source: inline(wat(`(memory (export "memory") 1)`)), Alias: "env" }];
      expect((await run(guest, [], { params: { ImportModules } })).stdout).toBe("hi");
    });

    test.for([
      [
        "text",
        () => Buffer.from("just some text"),
        "InvalidModule",
        "EntryModule is not a WebAssembly module",
      ],
      ["an empty file", () => [], "InvalidModule", "EntryModule is empty"],
      ["half a module", () => HELLO.subarray(0, 2000), "InvalidModule", "it is cut short"],
      [
        "a type error",
        () => wat(`(func (export "_start") (i32.const 1))`),
        "InvalidModule",
        "is not valid WebAssembly",
      ],
      ["a missing module", () => callerOf("env"), "MissingImport", 'the function "add" from "env"'],
      [
        "an import named like a prototype",
        () => callerOf("__proto__"),
        "MissingImport",
        '"__proto__"',
      ],
      [
        "an unknown WASI call",
        () => wat(wasi("toString", "i32")),
        "MissingImport",
        '"toString" from "wasi_snapshot_preview1"',
      ],
    ])("that is %s fails as an invalid request that says so", async ([, module, code, message]) => {
      const { failure, sealed } = await run(module());
      expect(failure).toMatchObject({
        type: "InvalidRequest",
        code,
        message: expect.stringContaining(message),
      });
      expect(failure.hint).not.toBe("");
      expect(sealed.publishes).toBe(false);
    });

    test("that declares proc_exit wrongly, or is given a file as its root, is itself to blame", async () => {
      const guest = wat(
        `(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i64))) (func (export "_start") (call $exit (i64.const 1)))`,
      );
      expect((await run(guest)).failure).toMatchObject({
        code: "Trap",
        message: "The task trapped: proc_exit takes one i32",
      });
      const task = { InputSources: [{ Source: inline("x"), Target: "/" }] };
      expect((await run(HELLO, [], { task })).failure.code).toBe("InvalidInput");
      expect((await run(ADDER, [], { params: { Entrypoint: "add" } })).failure.code).toBe(
        "MissingEntrypoint",
      );
    });

    test("that imports itself is refused", async () => {
      const ImportModules = [{ Source: inline(callerOf("self")), Alias: "self" }];
      expect((await run(HELLO, [], { params: { ImportModules } })).failure.message).toContain(
        "import cycle",
      );
    });

    test("with a broken or escaping archive as input fails with the cause", async () => {
      const withInput = (Source) =>
        run(HELLO, [], {
          task: { InputSources: [{ Source, Target: "/in" }], Resources: { Disk: "1MB" } },
        });
      expect((await withInput(inline("not gzip", "application/gzip"))).failure).toMatchObject({
        code: "InvalidInput",
      });
      expect((await withInput(await archiveOf({ "../x": HELLO }))).failure.message).toContain(
        "points outside",
      );
      expect((await withInput(await archiveOf({ bomb: Buffer.alloc(5e6) }))).failure.code).toBe(
        "DiskLimit",
      );
      expect(
        (await withInput(await archiveOf({ [`${"d/".repeat(400)}x`]: HELLO }))).failure.code,
      ).toBe("DiskLimit");
    });

    test.for([
      ["sock_accept", "i32 i32 i32", [1, 0, 0], 58],
      ["sock_send", "i32 i32 i32 i32 i32", [1, 0, 0, 0, 0], 58],
      ["sock_recv", "i32 i32 i32 i32 i32 i32", [0, 0, 0, 0, 0, 0], 58],
      ["proc_raise", "i32", [9], 58],
      ["fd_write", "i32 i32 i32 i32", [1, -8, 1, 0], 21],
      ["random_get", "i32 i32", [65_000, 1000], 21],
      ["poll_oneoff", "i32 i32 i32 i32", [0, 0, 0, 0], 28],
    ])("that calls %s (%s) with %j gets errno %i", async ([name, params, args, expected]) => {
      const pushed = args.map((value) => `(i32.const ${value})`).join(" ");
      const guest = wat(
        `${wasi(name, params)} ${EXIT} (memory 1) (func (export "_start") (call $exit (call $${name} ${pushed})))`,
      );
      expect((await run(guest)).exitCode).toBe(expected);
    });

    test("sleeps for at least as long as it asks", async () => {
      const guest =
        wat(`${wasi("poll_oneoff", "i32 i32 i32 i32")} ${wasi("clock_time_get", "i32 i64 i32")} ${EXIT} (memory 1)
        (func $now (result i64) (drop (call $clock_time_get (i32.const 1) (i64.const 0) (i32.const 200))) (i64.load (i32.const 200)))
        (func (export "_start") (local $start i64)
          (i32.store (i32.const 16) (i32.const 1)) (i64.store (i32.const 24) (i64.const 30000000))
          (local.set $start (call $now))
          (drop (call $poll_oneoff (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))
          (call $exit (i32.wrap_i64 (i64.div_u (i64.sub (call $now) (local.get $start)) (i64.const 1000000)))))`);
      expect((await run(guest)).exitCode).toBeGreaterThanOrEqual(30);
    });

    test("finds its results at both their Path and their Name", async () => {
      const task = { ResultPaths: [{ Name: "report", Path: "/var/out" }] };
      expect((await run(SHELL, ["write var/out/a one", "cat report/a"], { task })).stdout).toBe(
        "one\n",
      );
    });
  });
});

describe("a call of preview 1", () => {
  const [RESULT, PATHS, BUFFER, OUTSIDE] = [0, 1024, 8192, 2 ** 20];
  const errnos = (...names) => names.map((name) => errnoOf({ code: `E${name}` }));

  /** The host on a directory that holds `file`. A string argument stands for its address and length. */
  function host() {
    const directory = scratch();
    writeFileSync(join(directory, "file"), "abc");
    const mounts = [{ guestPath: "/", hostPath: directory, writable: true }];
    const wasi = new Wasi({ args: [], env: {}, mounts, diskBytesMax: 2 ** 20, write() {} });
    onTestFinished(() => wasi.close());
    const memory = new WebAssembly.Memory({ initial: 1 });
    const bytes = Buffer.from(memory.buffer);
    const placed = (arg, index) =>
      typeof arg === "string" ? [PATHS + index * 512, bytes.write(arg, PATHS + index * 512)] : arg;
    const call = (name, ...args) => wasi.bind(name, () => memory)(...args.flatMap(placed));
    const open = (path, how = 0) =>
      call("path_open", ROOT_FD, 1, path, how, BigInt(RIGHT.read), 0n, 0, RESULT);
    return { directory, bytes, call, open, result: () => bytes.readUInt32LE(RESULT) };
  }

  test("takes no empty buffer for a fault, or for the end of a file", () => {
    const { bytes, call, open, result } = host();
    open("file");
    const fd = result();
    expect([call("fd_read", fd, OUTSIDE, 0, RESULT), result()]).toEqual([0, 0]);
    expect([call("fd_write", 1, OUTSIDE, 0, RESULT), result()]).toEqual([0, 0]);
    expect(call("random_get", OUTSIDE, 0)).toBe(0);
    bytes.writeUInt32LE(OUTSIDE, BUFFER);
    bytes.writeUInt32LE(PATHS, BUFFER + 2000 * 8);
    bytes.writeUInt32LE(9, BUFFER + 2000 * 8 + 4);
    expect([call("fd_read", fd, BUFFER, 2001, RESULT), result()]).toEqual([0, 3]);
    expect([call("fd_read", fd, BUFFER, 2001, RESULT), result()]).toEqual([0, 0]);
  });

  test("on a standard stream is BADF, unless it is the offset that the stream lacks", () => {
    const { call } = host();
    expect([
      call("fd_write", 0, BUFFER, 1, RESULT),
      call("fd_read", 1, BUFFER, 1, RESULT),
      call("fd_filestat_set_size", 1, 0n),
      call("fd_filestat_set_times", 1, 0n, 0n, 0),
      call("fd_pread", 1, BUFFER, 1, 0n, RESULT),
      call("fd_pwrite", 1, BUFFER, 1, 0n, RESULT),
      call("fd_seek", 1, 0n, 0, RESULT),
    ]).toEqual(errnos("BADF", "BADF", "BADF", "BADF", "SPIPE", "SPIPE", "SPIPE"));
  });

  test("lists each name once through a short buffer, while names are deleted", () => {
    const { directory, bytes, call, result } = host();
    const names = Array.from({ length: 40 }, (_, n) => "n".repeat(n + 1));
    for (const name of names) writeFileSync(join(directory, name), "");
    const listed = [];
    for (let cookie = 0n, used = 70; used === 70; ) {
      expect(call("fd_readdir", ROOT_FD, BUFFER, 70, cookie, RESULT)).toBe(0);
      used = result();
      for (let at = BUFFER; at + 24 <= BUFFER + used; ) {
        const end = at + 24 + bytes.readUInt32LE(at + 16);
        if (end > BUFFER + used) break;
        listed.push(bytes.toString("utf8", at + 24, end));
        if (listed.length > 2) rmSync(join(directory, listed.at(-1)));
        [cookie, at] = [bytes.readBigUInt64LE(at), end];
      }
    }
    expect(listed).toEqual([".", "..", "file", ...names]);
    // Wasm hands over the largest cookie as -1.
    for (const [length, cookie] of [
      [0, 0n],
      [70, 99n],
      [70, -1n],
    ])
      expect([call("fd_readdir", ROOT_FD, BUFFER, length, cookie, RESULT), result()]).toEqual([
        0, 0,
      ]);
  });

  test.runIf(process.platform === "linux")("lists every name that is not UTF-8", () => {
    const { directory, call, result } = host();
    for (const byte of [0xfe, 0xff]) {
      const path = Buffer.concat([Buffer.from(`${directory}/`), Buffer.of(byte)]);
      writeFileSync(path, "");
      // Node can't remove them with their directory.
      onTestFinished(() => rmSync(path));
    }
    call("fd_readdir", ROOT_FD, BUFFER, 999, 3n, RESULT);
    expect(result()).toBe(2 * (24 + Buffer.byteLength("\ufffd")));
  });

  test("creates nothing exclusively through a link, and no directory by opening it", () => {
    const { directory, open } = host();
    symlinkSync("target", join(directory, "link"));
    mkdirSync(join(directory, "folder"));
    expect([
      open("link", OPEN.create | OPEN.exclusive),
      open("new", OPEN.create | OPEN.directory),
      open("folder", OPEN.create | OPEN.directory),
      open("folder", OPEN.create),
    ]).toEqual(errnos("EXIST", "INVAL", "INVAL", "ISDIR"));
    expect(existsSync(join(directory, "target"))).toBe(false);
  });

  test("takes a last slash to mean a directory, in a path and in a link", () => {
    const { directory, call, open } = host();
    symlinkSync("file/", join(directory, "link"));
    expect([
      call("path_filestat_get", ROOT_FD, 0, "file/", BUFFER),
      call("path_filestat_set_times", ROOT_FD, 0, "file/", 0n, 0n, 0),
      call("path_link", ROOT_FD, 0, "file/", ROOT_FD, "other"),
      call("path_readlink", ROOT_FD, "file/", BUFFER, 99, RESULT),
      call("path_readlink", ROOT_FD, "link/", BUFFER, 99, RESULT),
      open("link"),
    ]).toEqual(errnos(...Array(6).fill("NOTDIR")));
  });

  test("follows 40 links, and does not read out one that is absolute", () => {
    const { directory, call, open } = host();
    for (let n = 1; n <= 41; n++) symlinkSync(n > 1 ? `${n - 1}` : "file", join(directory, `${n}`));
    symlinkSync(directory, join(directory, "absolute"));
    expect([
      open("40"),
      open("41"),
      call("path_readlink", ROOT_FD, "absolute", BUFFER, 999, RESULT),
    ]).toEqual(errnos("SUCCESS", "LOOP", "NOTCAPABLE"));
  });

  test("polls for at least one thing, and tells of a file's end and of the wrong direction", () => {
    const { bytes, call, open, result } = host();
    const [READ, WRITE] = [1, 2];
    const eventOf = (type, fd) => {
      bytes.writeUInt8(type, BUFFER + 8);
      bytes.writeUInt32LE(fd, BUFFER + 16);
      call("poll_oneoff", BUFFER, PATHS, 1, RESULT);
      const [errno, size, hangUp] = [8, 16, 24].map((at) => bytes.readUInt16LE(PATHS + at));
      return { errno, size, hangUp };
    };
    open("file");
    const fd = result();
    expect(eventOf(READ, fd)).toEqual({ errno: 0, size: 3, hangUp: 0 });
    call("fd_seek", fd, 0n, 2, RESULT);
    expect(eventOf(READ, fd)).toEqual({ errno: 0, size: 0, hangUp: 1 });
    expect([
      call("poll_oneoff", BUFFER, PATHS, 0, RESULT),
      ...[
        [WRITE, 1],
        [READ, 1],
        [WRITE, 0],
        [WRITE, fd],
        [READ, ROOT_FD],
      ].map((each) => eventOf(...each).errno),
    ]).toEqual(errnos("INVAL", "SUCCESS", "BADF", "BADF", "BADF", "BADF"));
  });
});
