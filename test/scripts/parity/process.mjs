import os from "node:os";
import { performance } from "node:perf_hooks";
import { argv, env } from "node:process";

console.log(
  argv.slice(2),
  env.SITE,
  env.NONE,
  Object.keys(env),
  JSON.stringify(os.EOL),
  os.tmpdir(),
);
// @ts-expect-error
env.COUNT = 5;
console.log(typeof env.COUNT, typeof process.pid, process.exitCode, process.platform);
console.log(process.hrtime().length, typeof process.hrtime.bigint(), process.uptime() > 0);
console.log(Math.abs(performance.timeOrigin + performance.now() - Date.now()) < 60_000);
console.log(process.stdout.write("a"), process.stdout.write("620a", "hex"));
process.stdout.write(Buffer.from("c\n"), () => console.log("written"));
process.stderr.write("to stderr\n");
process.once("beforeExit", (code) => setTimeout(() => console.log("more work", code)));
process.on("exit", (code) => {
  console.log("exit", code);
  setTimeout(() => console.log("never"));
});
