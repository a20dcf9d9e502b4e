import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandOf, component, componentOf, hasComponents } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { HELLO, hostPath, inline, SPINNER } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };
const GROW = "(loop $more (br_if $more (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))";

/** What jco makes is the same on each runtime, so only the first one transpiles most of these. */
const sharedCache = scratch();

// Deno goes first here, because other files transpile the large script on Node and on Bun.
describe.for(runtimes().reverse())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable)("a component with a cache of its own", () => {
    const { run, cacheDirectory } = useSandbox(runtime);
    const failureOf = async (module, options) => (await run(await module, [], options)).failure;

    test("is transpiled once, and again if the cache is emptied", async () => {
      const transpiled = () =>
        readdirSync(cacheDirectory).filter((name) =>
          readFileSync(join(cacheDirectory, name), "latin1").startsWith('{"glue"'),
        );
      const good = await commandOf("(i32.const 0)");
      const replaceRunner = () =>
        failureOf(SPINNER, { task: { Timeouts: { ExecutionTimeout: 1 } } });
      expect(await run(good)).toMatchObject({ exitCode: 0, failure: undefined });
      const [name] = transpiled();
      // If the next runner ends with this code, it has read the file.
      const path = join(cacheDirectory, name);
      writeFileSync(
        path,
        readFileSync(path, "latin1").replace("return instantiate;", "throw Error('kept')"),
        "latin1",
      );
      expect((await replaceRunner()).code).toBe("ExecutionTimeout");
      expect((await failureOf(good)).message).toContain("kept");
      rmSync(path);
      expect((await run(good)).exitCode).toBe(0);
    });
  });

  describe.skipIf(!runtime.executable)("a component", () => {
    const { run } = Object.assign(useSandbox(runtime), { cacheDirectory: sharedCache });
    const failureOf = async (module, options) => (await run(await module, [], options)).failure;

    test("fails with its result, its trap, or the limit that it met", async () => {
      expect(await run(await commandOf("(i32.const 1)"))).toMatchObject({
        exitCode: 1,
        failure: { code: "NonZeroExit" },
      });
      expect(await failureOf(commandOf("unreachable"))).toMatchObject({
        code: "Trap",
        message: expect.stringMatching(/unreachable/i),
      });
      const grower = await commandOf(`${GROW} (i32.eq (memory.size) (i32.const 32))`, "(memory 1)");
      expect((await failureOf(grower, { task: { Resources: { Memory: "2MiB" } } })).code).toBe(
        "MemoryLimit",
      );
      expect(await failureOf(grower, { task: { Resources: { Memory: "4MiB" } } })).toBeUndefined();
    });

    test.for([
      ["InvalidModule", "can't be transpiled", () => Buffer.from("0061736d0d000100ff", "hex")],
      ["MissingEntrypoint", "exports nothing", () => componentOf("")],
      [
        "UnsupportedFeature",
        "shared memory",
        () => commandOf("(i32.const 0)", "(memory 1 1 shared)"),
      ],
      [
        "UnsupportedFeature",
        "more than once",
        () =>
          commandOf(
            "(i32.const 0)",
            "",
            "(core module $m (memory 1)) (core instance (instantiate $m)) (core instance (instantiate $m))",
          ),
      ],
      ...[
        ["acme:db/store", "open", '"acme:db/store"'],
        ["wasi:cli/exit@0.2.0", "reboot", '"reboot" from wasi:cli/exit'],
      ].map(([from, name, said]) => [
        "MissingImport",
        `imports ${said}`,
        () =>
          commandOf(
            "(i32.const 0)",
            "",
            `
            (import "${from}" (instance $i (export "${name}" (func))))
            (core func $f (canon lower (func $i "${name}")))
            (core module $user (import "i" "f" (func)))
            (core instance (instantiate $user (with "i" (instance (export "f" (func $f))))))`,
          ),
      ]),
    ])("is refused as %s: %s", async ([code, message, module]) => {
      expect(await failureOf(module())).toMatchObject({
        type: "InvalidRequest",
        code,
        message: expect.stringContaining(message),
      });
    });

    test("reaches nothing that JavaScript's classes inherit", async () => {
      const imports = `
        (import "wasi:http/types@0.2.0" (instance $i (export "fields" (type (sub resource))) (export "[static]fields.constructor" (func))))
        (core func $f (canon lower (func $i "[static]fields.constructor")))
        (core module $user (import "i" "f" (func $f)) (start $f))
        (core instance (instantiate $user (with "i" (instance (export "f" (func $f))))))`;
      expect((await failureOf(commandOf("(i32.const 0)", "", imports)))?.message).toContain(
        "not a function",
      );
    });

    test("is not linked with other modules", async () => {
      const command = await commandOf("(i32.const 0)");
      const importing = (module) => ({ params: { ImportModules: [{ Source: inline(module) }] } });
      expect((await failureOf(HELLO, importing(command))).message).toContain("is a component");
      expect((await failureOf(command, importing(HELLO))).message).toContain("no ImportModules");
    });

    describe.skipIf(!hasComponents)("built by jco", () => {
      test("has its arguments, variables, clock, logs and results", async () => {
        const commands = [
          "env A",
          "env EMPTY",
          "sleep 20",
          "warn careful",
          "write out/a kept",
          "append out/a more",
          "cat out/a",
        ];
        const { stdout, stderr, failure } = await run(component("shell"), commands, {
          task: { ...OUT, Env: { EMPTY: "", A: "ä b" } },
        });
        expect(stdout).toMatch(/^ä b\n\nkept\n?more/);
        expect([stderr, failure]).toEqual(["careful\n", undefined]);
      });

      test.for([
        ["DiskLimit", "fill out/a 2000000"],
        ["OutputLimit", "flood 70000000"],
        [
          "OpenFilesLimit",
          `const [[root]] = getDirectories(), held = []; for (;;) held.push(root.openAt({}, "out", {}, {}))`,
          "script",
        ],
      ])("meets the %s", async ([code, command, guest = "shell"]) => {
        const task = { ...OUT, Resources: { Disk: "1MiB" } };
        expect((await run(component(guest), [command], { task })).failure?.code).toBe(code);
      });

      test("reads nothing without ending, lists a directory twice at once, and sees a pipe", async () => {
        const directory = scratch();
        writeFileSync(join(directory, "a"), "abc");
        execFileSync("mkfifo", [join(directory, "b")]);
        const code = `
          const [[root]] = getDirectories();
          const file = root.openAt({}, "in/a", {}, {}), stream = file.readViaStream(0n);
          console.log(stream.read(0n).length, text(stream.blockingRead(2n ** 63n)), file.read(9n, 3n)[1]);
          try { stream.read(1n) } catch (error) { console.log(error.payload.tag) }
          const folder = root.openAt({}, "in", { directory: true }, { read: true });
          const [one, other] = [folder.readDirectory(), folder.readDirectory()];
          console.log([one, other, one, one, one].map((each) => each.readDirectoryEntry()?.type ?? "none").join());`;
        const task = { InputSources: [hostPath(directory, "/in")] };
        expect((await run(component("script"), [code], { task })).stdout).toBe(
          "0 abc true\nclosed\nregular-file,regular-file,fifo,none,none\n",
        );
      });

      test("in JavaScript keeps its exit code, and a stream outlives its file", async () => {
        const directory = scratch();
        writeFileSync(join(directory, "a"), "from the node");
        const code = `
          const [[root]] = getDirectories();
          const file = root.openAt({}, "in/a", {}, { read: true });
          const stream = file.readViaStream(5n);
          file[Symbol.dispose ?? Symbol.for("dispose")]();
          await new Promise((resolve) => setTimeout(resolve, 10));
          console.log(text(stream.blockingRead(99n)));
          try { root.openAt({}, "in/a", {}, { write: true }) } catch (error) { console.log(error.payload) }
          exitWithCode(5);`;
        expect(
          await run(component("script"), [code], {
            task: { InputSources: [hostPath(directory, "/in")] },
          }),
        ).toMatchObject({
          stdout: "the node\nread-only\n",
          exitCode: 5,
        });
      });
    });
  });
});
