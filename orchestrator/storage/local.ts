import { join } from "node:path";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { Cleanup } from "../../core/platform/cleanup.ts";
import { exists, makePrivateDirectory } from "../../core/platform/files.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { isOutOfSpace, withReserve, withSpace } from "../../core/platform/reserved-store.ts";
import { checkFormat } from "../../core/platform/store.ts";
import { openAuthority, requireKeys } from "../access/authority.ts";
import { finishRestore } from "../backup/restore.ts";
import { DiskBackend } from "../blobs/backend.ts";
import { BlobStore } from "../blobs/blob-store.ts";
import { DiskBudget } from "../blobs/disk-budget.ts";
import type { ServerOptions } from "../server-options.ts";
import { CommitCheck } from "../state/commit-check.ts";
import { FORMAT_VERSION, keys, STORE_DIRECTORY } from "../state/layout.ts";
import { hasAnyUnder } from "../state/pages.ts";
import { StoreReserve } from "./store-reserve.ts";
import { SHARED_MARK, type Term } from "./term.ts";

/** Opens a fleet that is stored in one data directory. */
export function openLocalTerm(options: ServerOptions): Promise<Term> {
  return open(options).catch((error: unknown) => {
    if (!isOutOfSpace(error)) throw error;
    throw new DunlinError(
      "ServiceUnavailable",
      `The disk that holds ${options.directory} is full, and no reserve is left`,
      "Free about 10 MiB on that disk, and start again. Delete nothing inside the data directory.",
      { cause: error },
    );
  });
}

function open(options: ServerOptions): Promise<Term> {
  const { directory, clock, acceptLoss = false, certificateLifetimeMs } = options;
  return Cleanup.build(async (cleanup) => {
    await makePrivateDirectory(directory);
    await finishRestore(directory);
    const path = join(directory, STORE_DIRECTORY);
    // An orchestrator with the fleet's keys and an empty store would tell every node to stop its work.
    if (!(await exists(path)) && (await exists(join(directory, SHARED_MARK))))
      throw invalid(
        "This orchestrator's fleet is in PostgreSQL",
        "Give --store and --blobs. To move it here, restore a backup with --data-dir.",
      );
    const reserve = cleanup.add(await StoreReserve.of(directory, options));
    const freeSome = (): Promise<boolean> => reserve.freeSome();
    const level = await withSpace(freeSome, () => openLevelStore(path));
    const store = cleanup.add(withReserve(level, freeSome));
    await checkFormat(store, FORMAT_VERSION);
    const commitCheck = cleanup.add(new CommitCheck(path, store, clock));
    await commitCheck.check({ acceptsLoss: acceptLoss });
    if (await hasAnyUnder(store, keys.node())) await requireKeys(directory);
    const authority = await withSpace(freeSome, () =>
      openAuthority(directory, clock, certificateLifetimeMs),
    );
    const budget = new DiskBudget(directory, clock);
    const blobs = await BlobStore.open(directory, await DiskBackend.open(directory, budget));
    await reserve.watch();
    return { store, authority, budget, blobs, onCommit: () => commitCheck.onCommit() };
  });
}
