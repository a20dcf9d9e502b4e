import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { compileScript } from "../../core/platform/compile-script.ts";
import { isRunning } from "../support/processes.ts";

const compile = async (code, clock) =>
  Buffer.from(await compileScript({ name: "a.ts", bytes: Buffer.from(code) }, clock)).toString();

const compilerPid = () =>
  Number(execFileSync("pgrep", ["-n", "-P", String(process.pid), "esbuild"], { encoding: "utf8" }));

test("a script that stalls the compiler is refused, and the next one is compiled", async () => {
  await compile("1");
  const stalledPid = compilerPid();
  const impatient = { ...systemClock, after: (_ms, act) => systemClock.after(0, act) };
  const stalling = compile(`let x = ${"a ? (b) : c => ".repeat(60)}1`, impatient);
  const next = compile("console.log(2)");
  await expect(stalling).rejects.toThrow("The compiler failed on a.ts: it took more than 25s");
  expect(await next).toContain("console.log(2)");
  // A killed process takes signals until it is reaped, which an init process may be slow to do.
  await expect.poll(() => isRunning(stalledPid)).toBe(false);
});

test("a compiler that has died is replaced", async () => {
  await compile("1");
  process.kill(compilerPid(), "SIGKILL");
  await expect(compile("2")).rejects.toThrow("The compiler failed on a.ts");
  expect(await compile("console.log(3)")).toContain("console.log(3)");
});

test("nesting is refused past its limit", async () => {
  const nested = (depth) =>
    compile(`console.log(${"[".repeat(depth - 1)}${"]".repeat(depth - 1)})`);
  expect(await nested(5000)).toContain("console.log([[");
  await expect(nested(5001)).rejects.toThrow("a.ts has more than 5000 brackets open at once");
});
