import pg from "pg";
import {
  type Change,
  CommitRefused,
  type Entry,
  type Range,
  type SnapshotStore,
} from "../../../core/platform/store.ts";
import { type Database, ENTRY_COLUMNS } from "./database.ts";
import { type Lease, notLeading } from "./lease.ts";

/** Sorts after every ASCII key. */
const END = "\x7f";
const PAGE_SIZE = 1000;

/** Sharing the lease's row makes whoever takes it over wait for this commit, and then see it. */
const COMMIT = `
  WITH held AS (SELECT FROM dunlin_lease WHERE epoch = $1 FOR SHARE),
  gone AS (DELETE FROM dunlin_entries WHERE key = ANY($2) AND EXISTS (SELECT FROM held)),
  put AS (
    INSERT INTO dunlin_entries SELECT * FROM unnest($3::text[], $4::text[]) WHERE EXISTS (SELECT FROM held)
    ON CONFLICT (key) DO UPDATE SET value = excluded.value
  )
  SELECT CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END
  FROM held`;

type Row = { key: string; value: string };

/** The orchestrator's store in PostgreSQL, for one term. Every commit is synced. */
export class PostgresStore implements SnapshotStore {
  readonly #database: Database;
  readonly #lease: Lease;
  #isInDoubt = false;
  #settling: Promise<void> | undefined;

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  async get<T>(key: string): Promise<T | undefined> {
    await this.#settled();
    // No key has a NUL, and the server would refuse to look for one.
    if (key.includes("\0")) return undefined;
    const [row] = await this.#database.rows<Row>(
      "SELECT value FROM dunlin_entries WHERE key = $1",
      [key],
    );
    return row && JSON.parse(row.value);
  }

  async list<T>({ prefix, after, reverse = false, limit = -1 }: Range): Promise<Entry<T>[]> {
    await this.#settled();
    if (prefix.includes("\0")) return [];
    const past = after?.startsWith(prefix) ? after.replaceAll("\0", "") : undefined;
    const rows = await this.#database.rows<Row>(
      `SELECT key, value FROM dunlin_entries WHERE key ${past && !reverse ? ">" : ">="} $1 AND key < $2
       ORDER BY key ${reverse ? "DESC" : ""} LIMIT $3`,
      [
        (!reverse && past) || prefix,
        (reverse && past) || prefix + END,
        limit >= 0 && Number.isFinite(limit) ? limit : null,
      ],
    );
    return rows.map(entryOf<T>);
  }

  async *snapshot(): AsyncGenerator<Entry<unknown>[]> {
    await this.#settled();
    for await (const rows of this.#database.pages<Row>(
      "SELECT key, value FROM dunlin_entries ORDER BY key",
      PAGE_SIZE,
    ))
      yield rows.map(entryOf);
  }

  async commit(changes: readonly Change[]): Promise<void> {
    // Of two changes to a key the later stands, and one statement may touch a row only once.
    const last = [...new Map(changes.map(({ key, value }) => [key, value]))].map(
      ([key, value]) => ({ key, value }),
    );
    const gone = last.filter(({ value }) => value === undefined).map(({ key }) => key);
    try {
      await this.#settled();
      const put = columnsOf(last.filter(({ value }) => value !== undefined));
      const held = await this.#database.rows(COMMIT, [this.#lease.epoch, gone, ...put]);
      if (held.length === 0) throw notLeading();
    } catch (error) {
      this.#isInDoubt = true;
      throw new CommitRefused(error);
    }
  }

  /** All at once, or not at all. What was there stays in `dunlin_replaced` until the next time. */
  async replaceAll(pages: AsyncIterable<Entry<unknown>[]>, caFingerprint: string): Promise<void> {
    await this.#settled();
    await this.#lease.confirm();
    const { epoch } = this.#lease;
    const staged = `dunlin_staged_${epoch}`;
    await this.#database.rows(
      `DROP TABLE IF EXISTS ${staged}; CREATE TABLE ${staged} (${ENTRY_COLUMNS})`,
    );
    try {
      for await (const page of pages)
        await this.#database.rows(
          `INSERT INTO ${staged} SELECT * FROM unnest($1::text[], $2::text[])`,
          columnsOf(page),
        );
      await this.#database.rows(`
        DO $$ BEGIN
          PERFORM FROM dunlin_lease WHERE epoch = ${epoch} FOR SHARE;
          IF NOT FOUND THEN RAISE 'another orchestrator has taken over'; END IF;
        END $$;
        DROP TABLE IF EXISTS dunlin_replaced;
        ALTER TABLE dunlin_entries RENAME TO dunlin_replaced;
        ALTER TABLE ${staged} RENAME TO dunlin_entries;
        UPDATE dunlin_fleet SET ca_fingerprint = ${pg.escapeLiteral(caFingerprint)}`);
    } finally {
      await this.#database.rows(`DROP TABLE IF EXISTS ${staged}`).catch(() => {});
    }
  }

  /** The connections outlast a term. */
  async close(): Promise<void> {}

  /** A commit that failed here may still be on its way there, and must not land after the state was read back. */
  #settled(): Promise<void> | undefined {
    if (!this.#isInDoubt) return undefined;
    this.#settling ??= this.#lease
      .shutOutEarlierCommits()
      .then(() => {
        this.#isInDoubt = false;
      })
      .finally(() => {
        this.#settling = undefined;
      });
    return this.#settling;
  }
}

function entryOf<T>({ key, value }: Row): Entry<T> {
  return { key, value: JSON.parse(value) };
}

function columnsOf(entries: readonly Change[]): [string[], string[]] {
  return [entries.map(({ key }) => key), entries.map(({ value }) => JSON.stringify(value))];
}
