import type { BigIntStats } from "node:fs";
import { lstat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { causeOf } from "../../../core/base/errors.ts";
import { isDiskFull, RunError } from "../../../core/base/failure.ts";
import { formatMode } from "../../../core/base/file-mode.ts";
import { STDOUT } from "../../../core/base/frames.ts";
import type { FilesParams } from "../../../core/model/task/engines/files.ts";
import { type Clock, sleep } from "../../../core/platform/clock.ts";
import { sha256OfFile } from "../../../core/platform/files.ts";
import { lookUp } from "../../../core/platform/host-files.ts";
import type { KeyedMutex } from "../../../core/platform/turns.ts";
import { FileReplacement, removeFile } from "../../disk/file-replacement.ts";
import type { PathPolicy } from "../../sources/path-policy.ts";
import type { EngineRun, Exit } from "../engine.ts";
import { type WantedFile, wantedFileOf } from "./wanted-file.ts";

const CHECK_INTERVAL_MS = 10_000;

export interface KeeperOptions {
  clock: Clock;
  policy: PathPolicy;
  nodeLabels(): Record<string, string>;
  /** Those of every running task. Two that want different things would undo each other's work for ever. */
  keepers: Set<Keeper>;
  /** The copies of one job share their paths, so they check them one at a time. */
  turns: KeyedMutex;
}

interface KeptFile {
  /** The path as the job gives it. */
  to: string;
  wanted: WantedFile | undefined;
  /** The file's metadata when it was last found right. While that stays, the file is not read. */
  checked?: string;
  repairs: number;
}

interface Change {
  file: KeptFile;
  realPath: string;
  /** How the file differs, as in "was deleted". */
  drift: string;
}

/** Puts the task's files in place. A task that stays up then repairs them whenever they change. */
export async function keepFiles(run: EngineRun, options: KeeperOptions): Promise<Exit> {
  const { clock, nodeLabels, keepers, turns } = options;
  const keeper = new Keeper(run, options);
  keepers.add(keeper);
  try {
    for (let labels: Record<string, string> | undefined; ; ) {
      const isNew = !isDeepStrictEqual(labels, nodeLabels());
      labels = { ...nodeLabels() };
      if (isNew) await keeper.load(labels);
      await turns.take(keeper.jobId, () => keeper.check({ isRepair: !isNew }));
      if (!run.staysUp) return { code: 0 };
      await sleep(clock, CHECK_INTERVAL_MS, run.signal);
    }
  } finally {
    keepers.delete(keeper);
  }
}

export class Keeper {
  readonly jobId: string;
  readonly #run: EngineRun;
  readonly #options: KeeperOptions;
  #files: KeptFile[] = [];
  /** The files by their real paths, as of the last check. */
  #claimed = new Map<string, KeptFile>();

  constructor(run: EngineRun, options: KeeperOptions) {
    this.jobId = run.job?.id ?? "";
    this.#run = run;
    this.#options = options;
  }

  async load(labels: Record<string, string>): Promise<void> {
    const run = this.#run;
    this.#files = [];
    for (const file of (run.task.Engine.Params as FilesParams).Files)
      this.#files.push({ to: file.To, wanted: await wantedFileOf(file, labels, run), repairs: 0 });
  }

  /** No file changes until all are written and synced, so a full disk leaves the old set whole. */
  async check({ isRepair }: { isRepair: boolean }): Promise<void> {
    const changes: Change[] = [];
    for (const [realPath, file] of await this.#claim()) {
      const drift = await blaming(file, () => driftOf(file, realPath));
      if (drift) changes.push({ file, realPath, drift });
    }
    const replacements = new Map<KeptFile, FileReplacement>();
    try {
      for (const { file, realPath } of changes)
        await blaming(file, async () => {
          if (!file.wanted) return;
          const replacement = new FileReplacement(realPath, { ...file.wanted, writer: "files" });
          replacements.set(file, replacement);
          await replacement.prepare(file.wanted.read());
        });
      this.#run.signal.throwIfAborted();
      for (const change of changes) {
        const { file, realPath } = change;
        await blaming(file, () => replacements.get(file)?.commit() ?? removeFile(realPath));
        this.#report(change, isRepair);
      }
    } finally {
      for (const replacement of replacements.values()) await replacement.close();
    }
  }

  /** Finds the real paths each time, because a link in one may have changed. */
  async #claim(): Promise<Map<string, KeptFile>> {
    const claimed = new Map<string, KeptFile>();
    for (const file of this.#files) {
      const realPath = await this.#realPathOf(file);
      const twin = claimed.get(realPath);
      if (twin)
        throw new RunError(
          "InputMissing",
          `${twin.to} and ${file.to} are the same file on this node`,
          "A link leads from one to the other. List only one of them.",
        );
      claimed.set(realPath, file);
    }
    for (const other of this.#options.keepers)
      if (other !== this) this.#requireAgreement(other, claimed);
    this.#claimed = claimed;
    return claimed;
  }

  #requireAgreement(other: Keeper, claimed: Map<string, KeptFile>): void {
    for (const [realPath, { to, wanted }] of claimed) {
      const theirs = other.#claimed.get(realPath);
      if (theirs && (other.jobId !== this.jobId || theirs.wanted?.sha256 !== wanted?.sha256))
        throw new RunError(
          "InputMissing",
          `${to} is kept in place by the job ${other.jobId} already`,
          "Change that job, or stop it.",
        );
    }
  }

  async #realPathOf({ to, wanted }: KeptFile): Promise<string> {
    // A link that must be absent is deleted itself, and its target stays.
    const isLink = !wanted && (await lstat(to).catch(() => undefined))?.isSymbolicLink();
    const checked = await this.#options.policy.check(isLink ? dirname(to) : to, true);
    if ("refusal" in checked)
      throw new RunError(
        "InputMissing",
        `The node ${checked.refusal}`,
        "A link in it has changed.",
      );
    return isLink ? join(checked.path, basename(to)) : checked.path;
  }

  #report({ file, drift }: Change, isRepair: boolean): void {
    const done = file.wanted ? "Wrote" : "Deleted";
    const line = isRepair ? `Repaired ${file.to}, which ${drift}` : `${done} ${file.to}`;
    this.#run.write(STDOUT, Buffer.from(`${line}\n`));
    // Only the 1st, 2nd, 4th and so on reach the history, since a program may change the file for years.
    if (isRepair && Number.isInteger(Math.log2(++file.repairs)))
      this.#run.notify(file.repairs > 1 ? `${line} (${file.repairs} times so far)` : line);
  }
}

async function driftOf(file: KeptFile, realPath: string): Promise<string | undefined> {
  const { wanted } = file;
  const found = lookUp(realPath);
  if (found?.isDirectory()) throw new Error("it is a directory");
  if (!wanted) return found && "had appeared";
  if (!found) return "had been deleted";
  if (metadataOf(found) === file.checked) return undefined;
  const isSame =
    found.isFile() &&
    Number(found.size) === wanted.bytes &&
    (await sha256OfFile(realPath).catch(() => undefined)) === wanted.sha256;
  if (!isSame) return "had been changed";
  const mode = Number(found.mode) & 0o777;
  if (wanted.modeFor(mode, false) !== mode) return `had the mode ${formatMode(mode)}`;
  file.checked = metadataOf(found);
  return undefined;
}

/** Every change to a file sets its `ctime`, even one that restores its size and its `mtime`. */
function metadataOf({ dev, ino, size, ctimeNs }: BigIntStats): string {
  return [dev, ino, size, ctimeNs].join();
}

async function blaming<T>({ to }: KeptFile, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    const message = `${to} can't be written (${causeOf(error)})`;
    throw isDiskFull(error)
      ? new RunError("DiskFull", message, "Its disk needs space for a second copy of the file.")
      : new RunError(
          "InputMissing",
          message,
          "The agent's user must be able to write to its directory.",
        );
  }
}
