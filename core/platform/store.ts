import { DunlinError, messageOf } from "../base/errors.ts";

/** Puts a JSON value under a key, or deletes the key if the value is `undefined`. */
export interface Change {
  key: string;
  value: unknown;
}

export interface Range {
  prefix: string;
  /** The listing starts past this key, in the direction of the listing. */
  after?: string;
  reverse?: boolean;
  limit?: number;
}

export interface Entry<T> {
  key: string;
  value: T;
}

/** An ordered key-value store. Keys are ASCII and sort by their bytes. */
export interface Store {
  get<T>(key: string): Promise<T | undefined>;
  list<T>(range: Range): Promise<Entry<T>[]>;

  /**
   * Applies all the changes or none. With `sync`, they have reached the disk when this resolves.
   * @throws a {@link CommitRefused}, after which the caller must not assume either outcome.
   */
  commit(changes: readonly Change[], options: { sync: boolean }): Promise<void>;
  /** Frees the disk space of the deleted keys from `first` to `last`. */
  compact?(first: string, last: string): Promise<void>;
  /** After a refused commit, reads may show the state before it until this has succeeded. */
  reopen?(): Promise<void>;
  close(): Promise<void>;
}

export interface SnapshotStore extends Store {
  /** A consistent copy of every entry, a page at a time. Commits may go on meanwhile. */
  snapshot(): AsyncIterable<Entry<unknown>[]>;
}

export class CommitRefused extends DunlinError {
  constructor(cause: unknown) {
    super(
      "ServiceUnavailable",
      `The store refused the write: ${messageOf(cause)}`,
      "Check the free space and health of its disk, then try again.",
      { cause },
    );
  }
}

/** A number that sorts correctly inside a key. */
export function sortable(number: number): string {
  return String(Math.max(0, Math.floor(number))).padStart(16, "0");
}

const FORMAT_KEY = "format";

export function formatOf(store: Store): Promise<number | undefined> {
  return store.get<number>(FORMAT_KEY);
}

/** Marks a new store with its format version, and refuses one that another version wrote. */
export async function ensureFormat(store: Store, version: number): Promise<void> {
  if ((await formatOf(store)) !== undefined) return checkFormat(store, version);
  await store.commit([{ key: FORMAT_KEY, value: version }], { sync: true });
}

/** Call this before anything acts on the store's content. */
export async function checkFormat(store: Store, version: number): Promise<void> {
  const found = (await formatOf(store)) ?? version;
  if (found !== version) {
    throw new DunlinError(
      "BadRequest",
      `The data directory has format ${found}, and this Dunlin reads format ${version}`,
      `Run the ${found > version ? "newer " : ""}version that wrote it, or use another --data-dir.`,
    );
  }
}
