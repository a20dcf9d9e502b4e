import { Level } from "level";
import { codeOf, DunlinError, messageOf } from "../model/errors.ts";
import { type Change, CommitRefused, type Entry, type Range, type Store } from "./store.ts";

/** Sorts after every ASCII key. */
const END = "\x7f";

/** Opens a LevelDB store. Its lock also keeps a second process out of the data directory. */
export async function openLevelStore(directory: string): Promise<Store> {
  const db = new Level<string, unknown>(directory, { valueEncoding: "json" });
  await db.open().catch((error: Error) => {
    throw explainOpenError(directory, error.cause ?? error);
  });

  // LevelDB refuses every write after a failed one, until it is opened again.
  let isPoisoned = false;
  let reopening: Promise<void> | undefined;
  const reopen = async (): Promise<void> => {
    await db.close();
    await db.open();
    isPoisoned = false;
  };
  const healthy = (): Promise<void> | undefined => {
    if (!isPoisoned) return undefined;
    reopening ??= reopen().finally(() => {
      reopening = undefined;
    });
    return reopening;
  };

  let isClosed = false;
  return {
    async get<T>(key: string): Promise<T | undefined> {
      await healthy();
      return (await db.get(key)) as T | undefined;
    },
    async list<T>({ prefix, after, reverse = false, limit = -1 }: Range): Promise<Entry<T>[]> {
      await healthy();
      const isInside = after?.startsWith(prefix);
      const from = isInside && !reverse ? { gt: after } : { gte: prefix };
      const lt = isInside && reverse ? after : prefix + END;
      const entries = await db.iterator({ ...from, lt, reverse, limit }).all();
      return entries.map(([key, value]) => ({ key, value: value as T }));
    },
    async commit(changes: readonly Change[], { sync }: { sync: boolean }): Promise<void> {
      try {
        await healthy();
        const operations = changes.map(({ key, value }) =>
          value === undefined
            ? { type: "del" as const, key }
            : { type: "put" as const, key, value },
        );
        await db.batch(operations, { sync });
      } catch (error) {
        isPoisoned = !isClosed;
        throw new CommitRefused(error);
      }
    },
    async close(): Promise<void> {
      isClosed = true;
      isPoisoned = false;
      await reopening?.catch(() => {});
      await db.close();
    },
  };
}

function explainOpenError(directory: string, cause: unknown): DunlinError {
  if (codeOf(cause) === "LEVEL_LOCKED") {
    return new DunlinError(
      "ResourceInUse",
      `Another Dunlin process is using ${directory}; stop it, or choose another --data-dir`,
      "",
    );
  }
  return new DunlinError(
    "BadRequest",
    `The store in ${directory} can't be opened: ${messageOf(cause)}`,
    "Check that this user may write there, or choose another --data-dir.",
  );
}
