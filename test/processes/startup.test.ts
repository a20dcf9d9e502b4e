import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { SHELL_PATH } from "../support/guests.ts";
import { CLI, launch } from "../support/processes.ts";

const cluster = useCluster({ name: "pi" });

/** Reports the scripts that a process has compiled, which is what its start mostly costs. */
const REPORTER = `process.on("exit", () => {
  const session = new (require("node:inspector").Session)();
  const scripts = [];
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => scripts.push([params.url, params.length]));
  session.post("Debugger.enable");
  require("node:fs").writeFileSync(__filename + ".json", JSON.stringify(scripts));
  session.disconnect();
});`;

test.for([
  ["run", SHELL_PATH, "echo hi"],
  ["job", "list"],
  ["node", "list"],
  ["query", "select 1"],
])("dunlin %s loads few files, and no large library", async (args) => {
  const reporter = join(scratch(), "reporter.cjs");
  writeFileSync(reporter, REPORTER);
  const command = [process.execPath, "--require", reporter, CLI, ...args];
  expect((await launch(command, { env: { DUNLIN_API: cluster.api.url } }).done).code).toBe(0);
  const scripts = JSON.parse(readFileSync(`${reporter}.json`, "utf8"));
  const own = scripts.filter(([url]) => url.includes("/dist/bin/"));
  expect(own.length).toBeGreaterThan(1);
  expect(own.length).toBeLessThanOrEqual(12);
  expect(own.reduce((sum, [, length]) => sum + length, 0)).toBeLessThan(400_000);
  expect(scripts.filter(([url]) => /undici\/undici|bin\/packages\//.test(url))).toEqual([]);
});
