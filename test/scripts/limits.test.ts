import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { runtimes, scratch } from "../support/environment.ts";
import { hostPath } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const limited = (Resources, task) => ({ task: { Resources, ...task } });
const swallowing = (code) => `for (;;) try { ${code} } catch { console.log("caught"); break }`;

for (const runtime of runtimes()) {
  describe.skipIf(!runtime.executable)(`a script on ${runtime.name}`, () => {
    const { runScript } = useSandbox(runtime);

    test.for([
      ["objects", "const all = []; for (;;) all.push({ n: all.length })"],
      ["one buffer", "new Uint8Array(20 << 20)"],
      ["a value from the host", "Buffer.alloc(9 << 20).toString('hex')"],
    ])("stops at its memory limit, with %s", async ([, code]) => {
      const { failure } = await runScript(code, [], limited({ Memory: "16MiB" }));
      expect(failure.code).toBe("MemoryLimit");
    });

    test("may use most of its memory, and reuses what it frees", async () => {
      const code =
        "for (let n = 0; n < 50; n++) new Uint8Array(12 << 20).fill(1); console.log('ok')";
      expect((await runScript(code, [], limited({ Memory: "16MiB" }))).stdout).toBe("ok\n");
    });

    test("reads a file that is larger than its memory, line by line", async () => {
      const code = `import fs from "node:fs"; import { createInterface } from "node:readline";
        for (let n = 0; n < 24; n++) fs.appendFileSync("/rw/big", ("é".repeat(511) + "x\\n").repeat(1024));
        let characters = 0;
        for await (const line of createInterface({ input: fs.createReadStream("/rw/big") })) characters += line.length;
        console.log(characters);`;
      const options = limited(
        { Memory: "12MiB" },
        { InputSources: [hostPath(scratch(), "/rw", true)] },
      );
      expect((await runScript(code, [], options)).stdout).toBe(`${24 * 1024 * 512}\n`);
    });

    test("can't catch its disk limit, or its own exit", async () => {
      const directory = scratch();
      const options = limited(
        { Disk: "1MiB" },
        { InputSources: [hostPath(directory, "/rw", true)] },
      );
      const filling = swallowing("require('fs').appendFileSync('/rw/a', Buffer.alloc(65536))");
      expect(await runScript(filling, [], options)).toMatchObject({
        stdout: "",
        failure: { code: "DiskLimit" },
      });
      expect(readdirSync(directory)).toEqual(["a"]);
      expect(await runScript(swallowing("process.exit(7)"))).toMatchObject({
        stdout: "",
        exitCode: 7,
      });
    });

    test("stops at its limits on output and on open files", async () => {
      const noisy = await runScript(swallowing("process.stdout.write(Buffer.alloc(1 << 20, 'x'))"));
      expect(noisy.failure.code).toBe("OutputLimit");
      const options = { task: { InputSources: [hostPath(scratch(), "/rw", true)] } };
      const greedy = await runScript(
        swallowing("require('fs').openSync('/rw/a', 'w')"),
        [],
        options,
      );
      expect(greedy.failure.code).toBe("OpenFilesLimit");
    });

    test("is killed at its timeout, whether it loops or waits", async () => {
      const options = { task: { Timeouts: { ExecutionTimeout: 1 } } };
      const scripts = ["for (;;);", "setInterval(() => {}, 1e6)"];
      for (const { failure } of await Promise.all(
        scripts.map((code) => runScript(code, [], options)),
      ))
        expect(failure.code).toBe("ExecutionTimeout");
    });

    test("can catch an endless recursion, also one through the host or the parser", async () => {
      const code = `const f = () => { require("path").join("a"); f() };
        for (const run of [f, () => JSON.parse("[".repeat(1e6)), () => eval("(".repeat(1e5))])
          try { run() } catch (error) { console.log(error instanceof Error) }`;
      expect(await runScript(code)).toMatchObject({ stdout: "true\n".repeat(3), exitCode: 0 });
    });

    test("shares nothing with the script before it", async () => {
      const code =
        "console.log(globalThis.left, [].left, Math.random()); Array.prototype.left = globalThis.left = 1";
      const [first, second] = [(await runScript(code)).stdout, (await runScript(code)).stdout];
      expect([first, second]).toEqual([
        expect.stringMatching(/^undefined undefined 0\./),
        expect.stringMatching(/^undefined undefined 0\./),
      ]);
      expect(second).not.toBe(first);
    });

    test("finds no way to the runner's own JavaScript", async () => {
      const code = `const outer = require("path").join.constructor("return globalThis")();
        console.log(outer === globalThis, typeof WebAssembly, typeof hostCalls, process.env.PATH);
        await import("node:" + "child_process".slice(process.exitCode)).catch(({ message }) => console.log(message));`;
      expect((await runScript(code)).stdout).toMatch(
        /^true undefined undefined undefined\nA script can't import "node:child_process"\. The built-in modules are .*node:fs/,
      );
    });
  });
}
