import { join } from "node:path";
import { invalid } from "../../core/model/errors.ts";
import { Cleanup } from "../../core/platform/cleanup.ts";
import { exists, makePrivateDirectory } from "../../core/platform/files.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { checkFormat } from "../../core/platform/store.ts";
import { openAuthority, requireKeys } from "../access/authority.ts";
import { finishRestore } from "../backup/restore.ts";
import type { ServerOptions } from "../server-options.ts";
import { ShelvedBlobStore } from "../state/blob-store.ts";
import { FORMAT_VERSION, keys, STORE_DIRECTORY } from "../state/layout.ts";
import { LossGuard } from "../state/loss-guard.ts";
import { SHARED_MARK, type Term } from "./home.ts";

/** A fleet that lives in one data directory. */
export function openLocalTerm({
  directory,
  clock,
  acceptLoss = false,
  certificateLifetimeMs,
}: ServerOptions): Promise<Term> {
  return Cleanup.build(async (cleanup) => {
    await makePrivateDirectory(directory);
    await finishRestore(directory);
    const path = join(directory, STORE_DIRECTORY);
    // With the fleet's keys and an empty store, it would tell every node to stop its work.
    if (!(await exists(path)) && (await exists(join(directory, SHARED_MARK))))
      throw invalid(
        "This orchestrator's fleet is in PostgreSQL",
        "Give --store and --blobs. To move it here, restore a backup with --data-dir.",
      );
    const store = cleanup.add(await openLevelStore(path));
    await checkFormat(store, FORMAT_VERSION);
    const lossGuard = cleanup.add(new LossGuard(path, store, clock));
    await lossGuard.check({ acceptsLoss: acceptLoss });
    if ((await store.list({ prefix: keys.node(), limit: 1 })).length > 0)
      await requireKeys(directory);
    return {
      store,
      authority: await openAuthority(directory, clock, certificateLifetimeMs),
      blobs: await ShelvedBlobStore.open(directory),
      onCommit: () => lossGuard.onCommit(),
    };
  });
}
