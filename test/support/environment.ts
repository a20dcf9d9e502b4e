import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, realpathSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "../../agent/disk/workspace.ts";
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

/** Tests reach only their own servers. A list of CAs would also cost each start of Node some 50 ms. */
const NOT_INHERITED = /^(DUNLIN|AWS)_|^(HTTPS?|NO)_PROXY$|^NODE_EXTRA_CA_CERTS$/i;

/** This process's variables, without those that would configure Dunlin, and with update and health checks off. */
export function quietEnv() {
  const inherited = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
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

/** For a long test of what differs little between runtimes. `TEST_RUNTIMES=all` runs it on each. */
export function runtimesLike(usual) {
  return runtimes().filter(({ name }) => name === usual || process.env.TEST_RUNTIMES === "all");
}

/** The built command, in a directory, with only the packages that it can't start without. */
export function installInto(directory) {
  const copy = (path) => cpSync(fromRoot(path), join(directory, path), { recursive: true });
  const packages = new Set(["level", "systeminformation"]);
  for (const name of packages) {
    copy(`node_modules/${name}`);
    const { dependencies } = JSON.parse(
      readFileSync(fromRoot("node_modules", name, "package.json")),
    );
    for (const each of Object.keys(dependencies ?? {})) packages.add(each);
  }
  ["dist/bin", "package.json"].forEach(copy);
}

let scratchRoot: string | undefined;

export async function removeScratch() {
  if (scratchRoot) await removeTree(scratchRoot);
  scratchRoot = undefined;
}

/** An empty directory that goes away when the file's tests are done. */
export function scratch(parent) {
  scratchRoot ??= realpathSync(mkdtempSync(join(tmpdir(), "dunlin-test-")));
  return mkdtempSync(join(parent ?? scratchRoot, "d"));
}

/** A clock that a test can move on. Timers of `hurriedMs` fire at once, and all others in real time. */
export function movableClock(hurriedMs) {
  let aheadMs = 0;
  return {
    wallMs: () => systemClock.wallMs() + aheadMs,
    monotonicMs: () => systemClock.monotonicMs() + aheadMs,
    after: (delayMs, callback) => systemClock.after(delayMs === hurriedMs ? 20 : delayMs, callback),
    skip(ms) {
      aheadMs += ms;
    },
  };
}

/** A logger whose lines a test can read. */
export function notingLogger() {
  const lines = [];
  const note = (fields, message) => lines.push(`${message} ${JSON.stringify(fields)}`);
  return { info: note, warn: note, error: note, text: () => lines.join("\n") };
}
