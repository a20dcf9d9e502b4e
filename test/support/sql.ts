import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Workspace } from "../../agent/disk/workspace.ts";
import { RunError } from "../../core/base/failure.ts";
import { NODE, scratch } from "./environment.ts";
import { runOn, useSandbox } from "./sandbox.ts";

/** Writes the files, by their names, to a new directory. */
export function directoryWith(files) {
  const directory = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

/** Runs Debian's sqlite3. */
export function native(database, script) {
  return execFileSync("sqlite3", ["-bail", database], {
    input: script,
    encoding: "utf8",
    maxBuffer: 2 ** 28,
  });
}

/**
 * Returns a function that runs a query in the real engine. `files` is a directory or its contents,
 * and is mounted at /in. The table `t` is all of it, unless `Tables` or `table` say otherwise.
 */
export function useSql(runtime = NODE) {
  const sandbox = useSandbox(runtime);
  return async (Query, files = {}, { table, Tables, Resources, MaxRows, mounts } = {}) => {
    const hostPath = typeof files === "string" ? files : directoryWith(files);
    const usual = Object.keys(files).length > 0 ? { t: { Path: "/in", ...table } } : {};
    const Engine = { Type: "sql", Params: { Query, Tables: Tables ?? usual, MaxRows } };
    const job = { Type: "batch", Tasks: [{ Name: "main", Engine, Resources }] };
    const workspace = new Workspace(join(scratch(), "work"));
    try {
      const { stdout } = await runOn(sandbox.engine, job, {
        mounts: mounts ?? [{ hostPath, guestPath: "/in", writable: false }],
        workspace,
      });
      const output = stdout.toString();
      const [{ Columns }, ...rows] = output
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line));
      return { columns: Columns, unreadable: rows.pop().Unreadable, rows, output };
    } catch (error) {
      if (!(error instanceof RunError)) throw error;
      return { ...error.failure };
    } finally {
      await workspace.release();
    }
  };
}
