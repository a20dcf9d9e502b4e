import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { Level } from "level";
import { codeOf, DunlinError, messageOf } from "../base/errors.ts";
import { mentionsFullDisk } from "../base/failure.ts";
import { KiB } from "../base/units.ts";
import { diskSpaceAt } from "./disk-space.ts";
import { sizeOf } from "./files.ts";
import { type Change, CommitRefused, type Entry, type Range, type SnapshotStore } from "./store.ts";

/** This character sorts after every ASCII key. */
const END = "\x7f";
const PAGE_SIZE = 1000;
/** Space for the small files that LevelDB makes when it opens. */
const OPENING_BYTES = 64 * KiB;

/** Sizes in bytes. LevelDB's defaults are 8 and 4 MiB. */
interface Buffers {
  cacheSize: number;
  writeBufferSize: number;
}

interface Compacting {
  compactRange(first: string, last: string): Promise<void>;
}

/** Opens a LevelDB store. Its lock also keeps a second process out of the data directory. */
export async function openLevelStore(directory: string, buffers?: Buffers): Promise<SnapshotStore> {
  // Without this file LevelDB would begin anew, and delete the tables that are there.
  const names = await readdir(directory).catch((): string[] => []);
  if (!names.includes("CURRENT") && names.some((name) => /\.(ldb|log)$/.test(name)))
    throw new StoreDamaged(directory, "its file CURRENT is missing");
  const db = new Level<string, unknown>(directory, { valueEncoding: "json", ...buffers });
  await db.open().catch((error: Error) => {
    throw explainOpenError(directory, error.cause ?? error);
  });

  // LevelDB refuses every write after a failed one, until it is opened again.
  let needsReopening = false;
  let reopening: Promise<void> | undefined;
  const reopen = async (): Promise<void> => {
    // A store that stays open can still be read, so it is closed only if it has the space to reopen.
    if (db.status === "open" && !(await hasSpaceToOpen(directory)))
      throw new Error("No space left on device");
    await db.close();
    await db.open().catch((error: Error) => {
      throw new CommitRefused(error.cause ?? error);
    });
    needsReopening = false;
  };
  const healthy = (): Promise<void> | undefined => {
    if (!needsReopening) return undefined;
    reopening ??= reopen().finally(() => {
      reopening = undefined;
    });
    return reopening;
  };

  const readable = (): Promise<void> | undefined =>
    healthy()?.catch((error: unknown) => {
      if (db.status !== "open") throw error;
    });

  let isClosed = false;
  return {
    async get<T>(key: string): Promise<T | undefined> {
      await readable();
      // The thread pool costs ten times as much as the read.
      return db.getSync(key) as T | undefined;
    },
    async list<T>({ prefix, after, reverse = false, limit = -1 }: Range): Promise<Entry<T>[]> {
      await readable();
      const isInside = after?.startsWith(prefix);
      const from = isInside && !reverse ? { gt: after } : { gte: prefix };
      const lt = isInside && reverse ? after : prefix + END;
      const entries = await db.iterator({ ...from, lt, reverse, limit }).all();
      return entries.map(([key, value]) => ({ key, value: value as T }));
    },
    async *snapshot(): AsyncGenerator<Entry<unknown>[]> {
      await readable();
      const iterator = db.iterator();
      try {
        for (;;) {
          const page = await iterator.nextv(PAGE_SIZE);
          if (page.length === 0) return;
          yield page.map(([key, value]) => ({ key, value }));
        }
      } finally {
        await iterator.close();
      }
    },

    async commit(changes: readonly Change[], { sync }: { sync: boolean }): Promise<void> {
      try {
        await healthy();
        // A chained batch costs less than an array of operations, whose options Level copies for each.
        const batch = db.batch();
        for (const { key, value } of changes)
          if (value === undefined) batch.del(key);
          else batch.put(key, value);
        await batch.write({ sync });
      } catch (error) {
        needsReopening = !isClosed;
        throw new CommitRefused(error);
      }
    },
    async reopen(): Promise<void> {
      await healthy();
    },
    async compact(first: string, last: string): Promise<void> {
      await healthy();
      // The types of `level` cover browsers too, which have no such method.
      await (db as unknown as Compacting).compactRange(first, last);
    },
    async close(): Promise<void> {
      isClosed = true;
      needsReopening = false;
      await reopening?.catch(() => {});
      await db.close();
    },
  };
}

/** To open, LevelDB writes a table from its logs, and a new manifest. */
async function hasSpaceToOpen(directory: string): Promise<boolean> {
  let bytes = OPENING_BYTES;
  for (const name of await readdir(directory))
    if (/\.log$|^MANIFEST/.test(name)) bytes += (await sizeOf(join(directory, name))) ?? 0;
  return (await diskSpaceAt(directory)).freeBytes >= bytes;
}

export class StoreDamaged extends DunlinError {
  constructor(directory: string, why: string, otherwise = "") {
    super(
      "BadRequest",
      `The store in ${directory} is damaged: ${why}`,
      `Bring back a backup with \`dunlin restore FILE --data-dir DIRECTORY\`.${otherwise}`,
    );
  }
}

/** Returns nothing for an error that is not damage, such as a full disk or a wrong owner. */
export function asDamage(directory: string, error: unknown): StoreDamaged | undefined {
  const isDamage =
    ["LEVEL_CORRUPTION", "LEVEL_DECODE_ERROR"].includes(codeOf(error) ?? "") ||
    /Corruption|No such file or directory|Invalid argument|Input\/output error/.test(
      messageOf(error),
    );
  return isDamage ? new StoreDamaged(directory, messageOf(error)) : undefined;
}

function explainOpenError(directory: string, cause: unknown): DunlinError {
  if (codeOf(cause) === "LEVEL_LOCKED") {
    return new DunlinError(
      "ResourceInUse",
      `Another Dunlin process is using ${directory}; stop it, or choose another --data-dir`,
      "",
    );
  }
  return (
    asDamage(directory, cause) ??
    new DunlinError(
      "BadRequest",
      `The store in ${directory} can't be opened: ${messageOf(cause)}`,
      mentionsFullDisk(messageOf(cause))
        ? "Free some space on that disk."
        : "Check that this user may write there, or choose another --data-dir.",
    )
  );
}
