import { join } from "node:path";
import type { OrderProgress, Probation, Settings } from "../../core/model/upgrade.ts";
import { readJsonFile, writeFileDurably } from "../../core/platform/files.ts";
import { UPGRADES_FILE } from "../store/layout.ts";

/** It lies outside the store, which the version before or after may not be able to open. */
export interface UpgradeRecord {
  /** Those that the orchestrator has set, and that passed their trial. */
  settings: Settings;
  /** Settings on trial are in memory only, so any restart drops them. */
  trial?: Probation & { id: string; slot?: string };
  /** How the last trial ended. */
  verdict?: OrderProgress;
}

/** One that is damaged counts as none, which leaves the owner's own settings. */
export async function readRecord(directory: string): Promise<UpgradeRecord> {
  const stored = await readJsonFile<UpgradeRecord>(join(directory, UPGRADES_FILE)).catch(() => {});
  return { settings: {}, ...stored };
}

export function writeRecord(directory: string, record: UpgradeRecord): Promise<void> {
  return writeFileDurably(join(directory, UPGRADES_FILE), JSON.stringify(record, null, 2));
}
