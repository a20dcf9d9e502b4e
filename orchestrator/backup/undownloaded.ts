import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { plural } from "../../core/base/messages.ts";
import { exists, linkOrCopy, syncPath } from "../../core/platform/files.ts";
import type { Store } from "../../core/platform/store.ts";
import { BLOBS_DIRECTORY } from "../blobs/backend.ts";
import type { DownloadRecord } from "../retention/undownloaded-results.ts";
import { keys } from "../state/layout.ts";

const UNDOWNLOADED_DIRECTORY = "undownloaded";

/**
 * Saves the results that are the only copy of their files, and that are newer than the backup. The
 * restored store has no records of them, so they become plain files. Returns a warning if there are any.
 */
export async function saveUndownloaded(
  directory: string,
  restored: Store,
  current: Store | undefined,
): Promise<string[]> {
  // The current store may be unreadable, which is the most common reason for a restore.
  const records = await current
    ?.list<DownloadRecord>({ prefix: keys.undownloaded() })
    .catch(() => undefined);
  const saved = join(directory, UNDOWNLOADED_DIRECTORY);
  let count = 0;
  for (const { key, value } of records ?? []) {
    if (!value || value.isDownloaded || (await restored.get(key))) continue;
    const blob = join(directory, BLOBS_DIRECTORY, value.digest);
    if (!(await exists(blob))) continue;
    const path = join(saved, `${value.upload.jobId}-${value.upload.executionId}.tar.gz`);
    await mkdir(saved, { recursive: true });
    if (!(await exists(path))) await linkOrCopy(blob, path);
    count++;
  }
  if (count === 0) return [];
  await syncPath(saved);
  return [
    `The backup lacks ${plural(count, "undownloaded result")}, whose sources were deleted. See orchestrator/${UNDOWNLOADED_DIRECTORY}/ in the data directory for the archives.`,
  ];
}
