import { unlinkSync } from "node:fs";
import { join } from "node:path";
import picomatch from "picomatch";
import { codeOf } from "../../../../../core/base/errors.ts";
import { RunError } from "../../../../../core/base/failure.ts";
import { globBaseOf } from "../../../../../core/model/task/engines/sql.ts";
import { lookUp } from "../../../../../core/platform/host-files.ts";
import { createTmp } from "../../to-host/stdio.ts";
import { errnoOf } from "../../wasip1/abi.ts";
import type { Guest } from "../../wasip1/call.ts";
import type { Place } from "../../wasip1/file-system.ts";
import { OpenFile } from "../../wasip1/open-file.ts";
import { invalidQuery } from "./errors.ts";

export const FILES_MAX = 100_000;

const READ_ONLY = { reads: true, writes: false, creates: false, appends: false };
const SCRATCH = { reads: true, writes: true, creates: true, appends: false };

export interface Listed {
  path: string;
  /** Every scan stops at this size, so that they all see the same rows of a growing file. */
  size: number;
  inode: bigint;
}

interface Closable {
  close(): void;
}

/** A query's access to its mounts. Paths are resolved as a module's are, so none leads out of them. */
export class Files {
  readonly #guest: Guest;
  /** For each open resource, whether it outlasts a restart. */
  readonly #open = new Map<Closable, boolean>();
  #isLasting = false;
  #scratchDirectory: string | undefined;

  constructor(guest: Guest) {
    this.#guest = guest;
  }

  /** The files that a path, a directory or a glob names, in order. A file with two names comes once. */
  list(pattern: string): Listed[] {
    const found = new Map<string, Listed>();
    const visit = (path: string, ahead: string[], isLink = false): void => {
      const stats = this.#at(
        path,
        ({ hostPath, point }) => lookUp(hostPath) ?? (point && "mounts"),
      );
      if (!stats) return;
      if (stats !== "mounts" && !stats.isDirectory()) {
        const key = `${stats.dev}:${stats.ino}`;
        if (ahead.some((name) => name !== "**") || !stats.isFile()) return;
        if (!(isLink && found.has(key)))
          found.set(key, { path, size: Number(stats.size), inode: stats.ino });
        if (found.size > FILES_MAX)
          throw invalidQuery(`${pattern} matches more than ${FILES_MAX} files`, "Narrow the glob.");
        return;
      }
      const [next, ...rest] = ahead;
      if (next === undefined) return;
      if (next === "**" && rest.length > 0) visit(path, rest);
      const matches = picomatch(next === "**" ? "*" : next, { noextglob: true, nonegate: true });
      for (const name of this.#at(path, (place) => this.#guest.files.list(place)) ?? []) {
        if (!matches(name)) continue;
        const child = `${path.replace(/\/$/, "")}/${name}`;
        const leadsOn = this.#isLink(child);
        // As in a shell, `**` does not descend through a link, which could form a cycle.
        if (next !== "**") visit(child, rest, leadsOn);
        else if (!leadsOn) visit(child, ahead);
        else if (rest.length === 0) visit(child, [], true);
      }
    };
    const isLiteral = this.#at(pattern, ({ hostPath, point }) => point ?? lookUp(hostPath));
    const base = isLiteral ? pattern : globBaseOf(pattern);
    const ahead = pattern.slice(base.length).split("/").filter(Boolean);
    visit(base, ahead);
    if (found.size === 0 && ahead.length === 0) visit(base, ["*"]);
    return [...found.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  /** Opens the listed file, and fails if another one has taken its name. */
  open({ path, inode }: Listed): OpenFile {
    const file = this.#at(path, ({ hostPath = "" }) =>
      lookUp(hostPath)?.ino === inode ? this.#openHost(hostPath) : undefined,
    );
    if (file) return file;
    throw changedWhileRead(path);
  }

  /**
   * Opens a database's journal or write-ahead log, if there is one. It is a part of the database, so
   * it is found even where only the database's file is mounted.
   */
  openBeside({ path }: Listed, suffix: "-journal" | "-wal"): OpenFile | undefined {
    return this.#at(path, ({ hostPath }) => this.#openHost(`${hostPath}${suffix}`));
  }

  /** Creates a file without a name, which counts against the task's disk limit. */
  createScratch(): OpenFile {
    const { quota } = this.#guest;
    // The guest's own /tmp would not do, since it may be one of the inputs.
    this.#scratchDirectory ??= createTmp();
    const hostPath = join(this.#scratchDirectory, "scratch");
    const file = this.keep(new OpenFile(hostPath, SCRATCH, quota));
    const stats = lookUp(hostPath);
    unlinkSync(hostPath);
    if (stats) quota.unlinked(stats);
    return file;
  }

  /** Has `closeAll` close something, since a query that fails unwinds without closing its scans. */
  keep<T extends Closable>(resource: T): T {
    this.#open.set(resource, this.#isLasting);
    return resource;
  }

  close(resource: Closable | undefined): void {
    if (resource && this.#open.delete(resource)) resource.close();
  }

  /** What `open` leaves open outlasts a restart of the query. */
  lasting<T>(open: () => T): T {
    const wasLasting = this.#isLasting;
    this.#isLasting = true;
    try {
      return open();
    } finally {
      this.#isLasting = wasLasting;
    }
  }

  closeScans(): void {
    for (const [resource, isLasting] of this.#open) if (!isLasting) this.close(resource);
  }

  closeAll(): void {
    for (const resource of this.#open.keys()) this.close(resource);
  }

  #openHost(hostPath: string): OpenFile {
    return this.keep(new OpenFile(hostPath, READ_ONLY, this.#guest.quota));
  }

  #isLink(path: string): boolean {
    return this.#at(path, ({ hostPath }) => lookUp(hostPath)?.isSymbolicLink(), false) ?? false;
  }

  /** Returns `undefined` if nothing is at the path. */
  #at<T>(path: string, use: (place: Place) => T, followsLink = true): T | undefined {
    const { files } = this.#guest;
    try {
      return files.at(files.root, `.${path}`, followsLink, use);
    } catch (error) {
      if (errnoOf(error) === undefined) throw error;
      const code = codeOf(error);
      if (code === "ENOENT" || code === "ENOTDIR") return undefined;
      if (code === "ENOTCAPABLE")
        throw new RunError(
          "AccessDenied",
          `${path} is a link that leads out of the task's inputs`,
          "Name the file that it leads to, or a glob that leaves the link out.",
        );
      throw new RunError(
        "AccessDenied",
        `${path} can't be read (${code})`,
        "Let the agent's user read it, or give a glob that leaves it out.",
      );
    }
  }
}

export function changedWhileRead(path: string): RunError {
  return new RunError(
    "InputMissing",
    `${path} was replaced or cut short while the query read it`,
    "Run the query again.",
  );
}
