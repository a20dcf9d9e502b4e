import { join } from "node:path";
import type { OrderProgress, Probation, Settings } from "../../core/model/upgrade.ts";
import type { Logger } from "../../core/platform/logger.ts";
import {
  parseIntactJson,
  readWithCopy,
  repairWithCopy,
  writeWithCopy,
} from "../store/copied-file.ts";
import { UPGRADES_FILE } from "../store/layout.ts";

/** The record is outside the store, which an older or newer version may be unable to open. */
export interface UpgradeRecord {
  /** The settings that the orchestrator has set and that passed their trial. */
  settings: Settings;
  /** Settings on trial are in memory only, so any restart drops them. */
  trial?: Probation & { id: string; slot?: string };
  /** How the last trial ended. */
  verdict?: OrderProgress;
}

/** If the record and its copy are both damaged, only the operator's own settings apply. */
export async function readRecord(directory: string): Promise<UpgradeRecord> {
  const text = await intactText(directory);
  return text ? (JSON.parse(text) as UpgradeRecord) : { settings: {} };
}

/** The record has a copy, because its settings may hold the orchestrator's only working address. */
export function writeRecord(directory: string, record: UpgradeRecord): Promise<void> {
  return writeWithCopy(join(directory, UPGRADES_FILE), JSON.stringify(record, null, 2));
}

export async function repairRecord(directory: string, logger: Logger): Promise<void> {
  const text = await intactText(directory);
  if (text) await repairWithCopy(join(directory, UPGRADES_FILE), text, logger);
}

async function intactText(directory: string): Promise<string | undefined> {
  const texts = await readWithCopy(join(directory, UPGRADES_FILE)).catch(() => []);
  return texts.find((text) => {
    const settings = (parseIntactJson(text) as Partial<UpgradeRecord> | undefined)?.settings;
    return settings && Object.values(settings).every(Array.isArray);
  });
}
