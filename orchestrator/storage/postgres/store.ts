import { randomUUID } from "node:crypto";
import pg from "pg";
import { DunlinError } from "../../../core/base/errors.ts";
import {
  type Change,
  CommitRefused,
  type Entry,
  type Range,
  type SnapshotStore,
} from "../../../core/platform/store.ts";
import type { Database } from "./database.ts";
import { type Lease, notLeading } from "./lease.ts";
import { ENTRY_COLUMNS } from "./schema.ts";

/** Sorts after every ASCII key. */
const END = "\x7f";
const PAGE_SIZE = 1000;

/** Makes this transaction durable, whatever the server or an earlier user of a pooled session has set. */
const SYNCED = `CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`;

/** The shared lock on the lease's row makes a new leader wait for this commit, and then see it. */
const COMMIT = `
  WITH held AS (SELECT FROM dunlin_lease WHERE epoch = $1 FOR SHARE),
  gone AS (DELETE FROM dunlin_entries WHERE key = ANY($2) AND EXISTS (SELECT FROM held)),
  put AS (
    INSERT INTO dunlin_entries SELECT * FROM unnest($3::text[], $4::text[]) WHERE EXISTS (SELECT FROM held)
    ON CONFLICT (key) DO UPDATE SET value = excluded.value
  )
  SELECT ${SYNCED} FROM held`;

type Row = { key: string; value: string };

/** The orchestrator's store in PostgreSQL, for one term. Every commit is synced. */
export class PostgresStore implements SnapshotStore {
  readonly #database: Database;
  readonly #lease: Lease;
  /** The tables of this term's finished backups that have not been dropped yet. */
  readonly #unusedCopies = new Set<string>();
  #isInDoubt = false;
  #fencing: Promise<void> | undefined;

  constructor(database: Database, lease: Lease) {
    this.#database = database;
    this.#lease = lease;
  }

  async get<T>(key: string): Promise<T | undefined> {
    await this.#fenceIfInDoubt();
    // No key has a NUL, and the server would refuse to look for one.
    if (key.includes("\0")) return undefined;
    const [row] = await this.#database.rows<Row>(
      "SELECT value FROM dunlin_entries WHERE key = $1",
      [key],
    );
    return row && JSON.parse(row.value);
  }

  async list<T>({ prefix, after, reverse = false, limit = -1 }: Range): Promise<Entry<T>[]> {
    await this.#fenceIfInDoubt();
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

  /**
   * Reads from a copy in a table. A cursor would need either a session, which a pooler does not keep,
   * or a transaction, whose lock and connection a slow reader would hold.
   */
  async *snapshot(): AsyncGenerator<Entry<unknown>[]> {
    await this.#fenceIfInDoubt();
    await this.#dropUnusedCopies();
    const copy = `dunlin_snapshot_${randomUUID().replaceAll("-", "")}`;
    try {
      await this.#database.rows(`CREATE UNLOGGED TABLE ${copy} (${ENTRY_COLUMNS})`);
      const [copied] = await this.#database.rows<{ count: string }>(
        `WITH copied AS (INSERT INTO ${copy} SELECT key, value FROM dunlin_entries ORDER BY key RETURNING 1)
         SELECT count(*) FROM copied`,
      );
      let last: string | undefined;
      for (let left = Number(copied?.count); left > 0; left -= PAGE_SIZE) {
        const rows = await this.#database.rows<Row>(
          `SELECT key, value FROM ${copy} WHERE key ${last === undefined ? ">=" : ">"} $1 ORDER BY key LIMIT ${PAGE_SIZE}`,
          [last ?? ""],
        );
        // PostgreSQL empties an unlogged table when it recovers from a crash.
        if (rows.length < Math.min(left, PAGE_SIZE))
          throw new DunlinError(
            "ServiceUnavailable",
            "PostgreSQL restarted during the backup",
            "Make the backup again.",
          );
        last = rows.at(-1)?.key;
        yield rows.map(entryOf);
      }
    } finally {
      this.#unusedCopies.add(copy);
      await this.#dropUnusedCopies();
    }
  }

  /** Drops the tables of backups and restores that were cut short in an earlier term. */
  async dropLeftovers(): Promise<void> {
    await this.#dropTables("dunlin_(snapshot_[0-9a-f]{32}|staged_[0-9]+)");
  }

  async commit(changes: readonly Change[]): Promise<void> {
    // The last change to a key wins, because one statement may touch a row only once.
    const last = [...new Map(changes.map((change) => [change.key, change])).values()];
    const gone = last.filter(({ value }) => value === undefined).map(({ key }) => key);
    try {
      await this.#fenceIfInDoubt();
      const put = columnsOf(last.filter(({ value }) => value !== undefined));
      const held = await this.#database.rows(COMMIT, [this.#lease.epoch, gone, ...put]);
      if (held.length === 0) throw notLeading();
    } catch (error) {
      this.#isInDoubt = true;
      throw new CommitRefused(error);
    }
  }

  /** Replaces all entries atomically. The old entries stay in `dunlin_replaced` until the next replacement. */
  async replaceAll(pages: AsyncIterable<Entry<unknown>[]>, caFingerprint: string): Promise<void> {
    await this.#fenceIfInDoubt();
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
        SELECT ${SYNCED};
        DROP TABLE IF EXISTS dunlin_replaced;
        ALTER TABLE dunlin_entries RENAME TO dunlin_replaced;
        ALTER TABLE ${staged} RENAME TO dunlin_entries;
        UPDATE dunlin_fleet SET ca_fingerprint = ${pg.escapeLiteral(caFingerprint)}`);
    } finally {
      await this.#dropTables(staged);
    }
  }

  /** The connections outlive a term, so there is nothing to close. */
  async close(): Promise<void> {}

  /** A drop fails during an outage or a `pg_dump`. A term may last months, so each backup tries again. */
  async #dropUnusedCopies(): Promise<void> {
    for (const copy of [...this.#unusedCopies])
      if (await this.#dropTables(copy)) this.#unusedCopies.delete(copy);
  }

  /** Returns false if the tables can't be dropped now. The start of the next term drops what is left. */
  #dropTables(pattern: string): Promise<boolean> {
    const statement = `
      DO $$ DECLARE leftover text; BEGIN
        SET LOCAL lock_timeout = '1s';
        FOR leftover IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename ~ '^${pattern}$'
        LOOP EXECUTE format('DROP TABLE IF EXISTS %I', leftover); END LOOP;
      END $$`;
    return this.#database.rows(statement).then(
      () => true,
      () => false,
    );
  }

  /** A failed commit may still be in flight, and must not be applied after the state has been reloaded. */
  #fenceIfInDoubt(): Promise<void> | undefined {
    if (!this.#isInDoubt) return undefined;
    this.#fencing ??= this.#lease
      .fenceEarlierCommits()
      .then(() => {
        this.#isInDoubt = false;
      })
      .finally(() => {
        this.#fencing = undefined;
      });
    return this.#fencing;
  }
}

function entryOf<T>({ key, value }: Row): Entry<T> {
  return { key, value: JSON.parse(value) };
}

function columnsOf(entries: readonly Change[]): [string[], string[]] {
  return [entries.map(({ key }) => key), entries.map(({ value }) => JSON.stringify(value))];
}
