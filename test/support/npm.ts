import { execFile } from "node:child_process";
import { delimiter } from "node:path";
import { promisify } from "node:util";
import { fromRoot } from "./environment.ts";

/** An install from git builds everything, and any install may wait for the registry. */
export const INSTALL_MS = 900_000;

// Without the checkout's compilers, which `npm test` puts on the path and a user does not have.
export const USERS_PATH = process.env.PATH.split(delimiter)
  .filter((directory) => directory !== fromRoot("node_modules", ".bin"))
  .join(delimiter);

export async function run(cwd, command, ...args) {
  // npm needs the rest to reach its registry. Under a hook, these would lead git to the checkout.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^GIT_(DIR|INDEX_FILE|WORK_TREE)$/.test(name),
  );
  const env = { ...Object.fromEntries(inherited), PATH: USERS_PATH };
  const { stdout } = await promisify(execFile)(command, args, { cwd, env, timeout: INSTALL_MS });
  return stdout;
}

export const npm = (cwd, ...args) =>
  run(cwd, "npm", ...args, "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier");
