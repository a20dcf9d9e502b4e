import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type SnapshotStore, sortable } from "../../core/platform/store.ts";
import type { ArchiveEntry } from "../../core/platform/tree-entries.ts";
import { KEYS_FILE } from "../access/authority.ts";
import { BLOBS_DIRECTORY } from "../blobs/backend.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { FORMAT_VERSION, keys } from "../state/layout.ts";

/** A backup is a tar.gz of the keys, the store's entries as pages of JSON, the blobs, and last a manifest. */

export const MANIFEST_FILE = "dunlin-backup.json";

export interface Manifest {
  format: number;
  madeAtMs: number;
  pages: number;
}

export async function* backupEntries(
  directory: string,
  store: SnapshotStore,
  blobs: BlobStore,
  madeAtMs: number,
): AsyncGenerator<ArchiveEntry> {
  yield fileOf(KEYS_FILE, await readFile(join(directory, KEYS_FILE)));
  const usePrefix = keys.blobUse("").slice(0, -1);
  const digests = new Set<string>();
  let pages = 0;
  for await (const page of store.snapshot()) {
    for (const { key } of page) if (key.startsWith(usePrefix)) digests.add(key.split("/")[1] ?? "");
    yield fileOf(pageName(pages++), Buffer.from(JSON.stringify(page)));
  }
  for (const digest of digests) {
    // A referenced blob may not have finished uploading.
    const size = await blobs.size(digest);
    if (size !== undefined)
      yield {
        name: `${BLOBS_DIRECTORY}/${digest}`,
        content: { size, read: () => blobs.read(digest) },
      };
  }
  const manifest: Manifest = { format: FORMAT_VERSION, madeAtMs, pages };
  yield fileOf(MANIFEST_FILE, Buffer.from(JSON.stringify(manifest)));
}

export function pageName(index: number): string {
  return `pages/${sortable(index)}.json`;
}

function fileOf(name: string, bytes: Buffer): ArchiveEntry {
  return { name, content: { size: bytes.length, read: () => [bytes] } };
}
