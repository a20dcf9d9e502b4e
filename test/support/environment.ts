import { spawnSync } from "node:child_process";
import { mkdtempSync, realpathSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { removeTree } from "../../agent/runs/workspace.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { systemRandom } from "../../core/platform/ids.ts";
import { createLogger } from "../../core/platform/logger.ts";
import { PACKAGE_ROOT } from "../../core/platform/package.ts";

export const platform = {
  clock: systemClock,
  random: systemRandom,
  logger: createLogger(process.env.TEST_LOG_LEVEL ?? "silent"),
};

export const fromRoot = (...parts) => join(PACKAGE_ROOT, ...parts);

/** Says loudly when something is missing. Under .ci/run, which installs everything, that is an error. */
export function available(what, isThere) {
  if (isThere) return true;
  if (process.env.DUNLIN_TEST_EVERYTHING)
    throw new Error(`${what} is missing, and CI may not skip it`);
  process.stderr.write(`SKIPPED: the tests that need ${what}\n`);
  return false;
}

export function outputOf(command, ...args) {
  const { status, stdout } = spawnSync(command, args, { encoding: "utf8", env: quietEnv() });
  return status === 0 ? stdout.trim() : undefined;
}

/** This process's variables, without Dunlin's or Amazon's settings, and with update and health checks off. */
export function quietEnv() {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(DUNLIN|AWS)_/.test(name));
  return {
    ...Object.fromEntries(inherited),
    DENO_NO_UPDATE_CHECK: "1",
    DO_NOT_TRACK: "1",
    // Never the machine's own Docker.
    DOCKER_HOST: `unix://${devNull}/none`,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    DUNLIN_ON_POOR_HEALTH: "bid",
  };
}

export const NODE = { name: "node", executable: process.execPath };

/** Node, Bun and Deno. One that is not installed has no `executable`. */
export function runtimes() {
  const bun = outputOf("bun", "-e", "console.log(process.execPath)");
  const deno = outputOf("deno", "eval", "console.log(Deno.execPath())");
  available("Bun", bun);
  available("Deno", deno);
  return [NODE, { name: "bun", executable: bun }, { name: "deno", executable: deno }];
}

let scratchRoot: string;
afterAll(() => scratchRoot && removeTree(scratchRoot));

/** An empty directory that goes away when the file's tests are done. */
export function scratch(parent) {
  scratchRoot ??= realpathSync(mkdtempSync(join(tmpdir(), "dunlin-test-")));
  return mkdtempSync(join(parent ?? scratchRoot, "d"));
}
