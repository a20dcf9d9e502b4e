import { readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { successorOf } from "../../core/model/derived-ids.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import {
  contains,
  exists,
  linkOrCopy,
  readJsonFile,
  syncPath,
  unlessMissing,
  writeFileDurably,
} from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";
import type { Store } from "../../core/platform/store.ts";
import { syncTree } from "../../core/platform/sync-tree.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import type { Staged, StagingContext } from "../sources/source.ts";
import { keys } from "../store/layout.ts";

const MANIFEST_NAME = "inputs.json";

/** The manifest is written last, so its presence shows that all files are complete. */
interface Manifest {
  /** Paths are relative to the directory, which is renamed for each successor. */
  inputs: Staged[];
  bytes: number;
  jobVersion: number;
}

type Context = Pick<StagingContext, "execution" | "workspace" | "traffic" | "signal">;

/**
 * Keeps the inputs that each service and daemon fetched, so that it can restart offline. They are
 * hard links to the cache's files, so neither eviction nor a newer version removes them. Executions
 * don't share them, since no server is asked whether another may read them.
 */
export class RetainedInputs {
  readonly #root: string;
  readonly #store: Store;
  readonly #logger: Logger;
  /** The executions that have a directory. */
  readonly #holders = new Set<string>();
  /** The replaced executions whose directories are about to become fallbacks. */
  readonly #replaced = new Set<string>();
  readonly #turns = new KeyedMutex();

  private constructor(root: string, store: Store, logger: Logger) {
    this.#root = root;
    this.#store = store;
    this.#logger = logger;
  }

  static async open(root: string, store: Store, logger: Logger): Promise<RetainedInputs> {
    const retained = new RetainedInputs(root, store, logger);
    const prefix = keys.execution();
    const records = await store.list<{ fallback?: { execution: ExecutionRef } }>({ prefix });
    const recorded = records.map(({ key }) => key.slice(prefix.length));
    const related = new Set([...recorded, ...recorded.map(successorIdOf)]);
    for (const id of (await unlessMissing(readdir(root))) ?? []) {
      if (related.has(id) || recorded.includes(successorIdOf(id))) retained.#holders.add(id);
      else await retained.#remove(id);
    }
    // The agent may have stopped after a version took over, and before the old one had ended.
    for (const { key, value } of records)
      if (value.fallback)
        await retained.keepAsFallback(
          value.fallback.execution.executionId,
          key.slice(prefix.length),
        );
    return retained;
  }

  async has({ executionId, jobVersion }: ExecutionRef): Promise<boolean> {
    const holder = this.#holderFor(executionId);
    return holder !== undefined && (await this.#read(holder))?.jobVersion === jobVersion;
  }

  /** Returns the inputs that the execution or its predecessor retained, or else fetches them. */
  async obtain(
    context: Context,
    fetch: (workspace: Workspace) => Promise<Staged[]>,
  ): Promise<Staged[]> {
    const id = context.execution.executionId;
    await this.#inherit(id);
    const found = await this.#read(id);
    const earlier = found?.jobVersion === context.execution.jobVersion ? found : undefined;
    context.traffic.localBytes += earlier?.bytes ?? 0;
    const { inputs } = earlier ?? (await this.#fill(context, fetch));
    return inputs.map((input) => ({ ...input, hostPath: join(this.#root, id, input.hostPath) }));
  }

  /**
   * Keeps an old version's inputs, for the restart that follows if the new version fails. This
   * renames their directory, so it waits until the old version has `ended`.
   */
  async keepAsFallback(oldId: string, newId: string, ended?: Promise<unknown>): Promise<void> {
    this.#replaced.add(oldId);
    try {
      await Promise.all([this.#inherit(oldId), ended]);
      await this.#turns.take(this.#root, async () => {
        const successorId = successorIdOf(newId);
        if (this.#holders.has(oldId) && !this.#holders.has(successorId))
          await this.#move(oldId, successorId);
      });
    } finally {
      this.#replaced.delete(oldId);
    }
  }

  /** Passes an execution's fallback inputs to the execution that replaces it. */
  passFallback(oldId: string, newId: string): Promise<void> {
    const [holder, successorId] = [successorIdOf(oldId), successorIdOf(newId)];
    return this.#turns.take(this.#root, async () => {
      if (this.#holders.has(holder) && !this.#holders.has(successorId))
        await this.#move(holder, successorId);
    });
  }

  dropFallback(executionId: string): Promise<void> {
    const holder = successorIdOf(executionId);
    return this.#turns.take(this.#root, async () => {
      if (this.#holders.has(holder)) await this.#remove(holder);
    });
  }

  /** Removes the inputs of an execution that is over, unless a restart is pending. */
  async release(executionId: string): Promise<void> {
    if (this.#holders.size === 0 || this.#replaced.has(executionId)) return;
    const successorId = successorIdOf(executionId);
    if (this.#holderFor(executionId) === undefined && !this.#holders.has(successorId)) return;
    try {
      await this.#inherit(executionId);
      await this.#turns.take(this.#root, async () => {
        const hasSuccessor = await this.#isRecorded(successorId);
        if (!hasSuccessor || this.#holders.has(successorId)) await this.#remove(executionId);
        if (!hasSuccessor && this.#holders.has(successorId)) await this.#remove(successorId);
      });
    } catch (error) {
      this.#warn(executionId, error);
    }
  }

  async #fill(
    { execution: { executionId, jobVersion }, workspace, signal }: Context,
    fetch: (workspace: Workspace) => Promise<Staged[]>,
  ): Promise<Manifest> {
    await this.#remove(executionId);
    this.#holders.add(executionId);
    const own = new Workspace(join(this.#root, executionId));
    workspace.hold({ close: () => own.release() });
    try {
      const manifest: Manifest = { inputs: [], bytes: 0, jobVersion };
      for (const input of await fetch(own)) {
        let path = input.hostPath;
        if (!contains(own.root, path)) {
          path = join(own.newDirectory(), basename(path));
          await linkOrCopy(input.hostPath, path);
        }
        manifest.inputs.push({ ...input, hostPath: relative(own.root, path) });
      }
      manifest.bytes = await syncTree(own.root, signal);
      await writeFileDurably(own.pathOf(MANIFEST_NAME), JSON.stringify(manifest));
      for (const directory of [this.#root, dirname(this.#root)]) await syncPath(directory);
      return manifest;
    } catch (error) {
      await this.#remove(executionId);
      throw error;
    }
  }

  #holderFor(executionId: string): string | undefined {
    return this.#holders.has(executionId)
      ? executionId
      : [...this.#holders].find((id) => successorIdOf(id) === executionId);
  }

  #inherit(executionId: string): Promise<void> {
    return this.#turns.take(this.#root, async () => {
      const holder = this.#holderFor(executionId);
      if (holder !== undefined && holder !== executionId) await this.#move(holder, executionId);
    });
  }

  async #move(from: string, to: string): Promise<void> {
    await unlessMissing(
      rename(join(this.#root, from), join(this.#root, to)).then(() => syncPath(this.#root)),
    );
    this.#holders.delete(from);
    this.#holders.add(to);
  }

  async #read(holder: string): Promise<Manifest | undefined> {
    const directory = join(this.#root, holder);
    const manifest = await readJsonFile<Manifest>(join(directory, MANIFEST_NAME)).catch(
      () => undefined,
    );
    for (const { hostPath } of manifest?.inputs ?? [])
      if (!(await exists(join(directory, hostPath)))) return undefined;
    return manifest;
  }

  async #isRecorded(executionId: string): Promise<boolean> {
    return (await this.#store.get(keys.execution(executionId))) !== undefined;
  }

  async #remove(holder: string): Promise<void> {
    this.#holders.delete(holder);
    const directory = join(this.#root, holder);
    // The manifest is removed first, or a crash could leave it beside half a tree.
    await rm(join(directory, MANIFEST_NAME), { force: true })
      .then(() => unlessMissing(removeTree(directory)))
      .catch((error: unknown) => this.#warn(holder, error));
  }

  #warn(executionId: string, error: unknown): void {
    this.#logger.warn(
      { executionId, error: messageOf(error) },
      "Could not remove a service's inputs",
    );
  }
}

function successorIdOf(executionId: string): string {
  return successorOf({ jobId: "", jobVersion: 0, executionId }).executionId;
}
