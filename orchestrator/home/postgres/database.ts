import pg from "pg";
import { codeOf, DunlinError, messageOf } from "../../../core/model/errors.ts";

const CONNECT_MS_MAX = 5000;

const WRONG_PASSWORD = "28P01";
/** By SQLSTATE, or the system's code. */
const HINTS: Record<string, string> = {
  [WRONG_PASSWORD]: "Check the user in --store, and give its password in PGPASSWORD.",
  "3D000": "Create the database, or name another in --store.",
  "42501": "The user in --store must be allowed to create tables. Make it the database's owner.",
  ENOENT: "Check the files that --store names.",
};

/** Any number will do, as long as all orchestrators take the same. */
const SCHEMA_LOCK = 0x64756e6c;

/** Values are text, since `jsonb` refuses a NUL and reorders keys. The collation sorts keys by their bytes. */
export const ENTRY_COLUMNS = `key text COLLATE "C" PRIMARY KEY, value text NOT NULL`;

const SCHEMA = `
  SELECT pg_advisory_xact_lock(${SCHEMA_LOCK});
  CREATE TABLE IF NOT EXISTS dunlin_entries (${ENTRY_COLUMNS});
  CREATE TABLE IF NOT EXISTS dunlin_fleet (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    ca_fingerprint text,
    blobs text
  );
  CREATE TABLE IF NOT EXISTS dunlin_lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    epoch bigint NOT NULL DEFAULT 0,
    holder text,
    url text,
    expires_at timestamptz NOT NULL DEFAULT '-infinity'
  );
  CREATE TABLE IF NOT EXISTS dunlin_orchestrators (url text PRIMARY KEY, seen_at timestamptz NOT NULL);
  INSERT INTO dunlin_fleet SELECT WHERE NOT EXISTS (SELECT FROM dunlin_fleet);
  INSERT INTO dunlin_lease SELECT WHERE NOT EXISTS (SELECT FROM dunlin_lease);`;

/**
 * A pool of connections. Whatever writes is one message to the server, and never an open transaction,
 * so a process that freezes holds no lock.
 */
export class Database {
  readonly #pool: pg.Pool;
  readonly #host: string;

  constructor(
    url: string,
    { connections, answerMsMax }: { connections: number; answerMsMax: number },
  ) {
    this.#host = new URL(url).host;
    this.#pool = new pg.Pool({
      connectionString: url,
      application_name: "dunlin",
      max: connections,
      keepAlive: true,
      connectionTimeoutMillis: CONNECT_MS_MAX,
      query_timeout: answerMsMax,
    });
    // An idle connection that breaks is replaced at the next query.
    this.#pool.on("error", () => {});
  }

  async createTables(): Promise<void> {
    await this.rows(SCHEMA);
  }

  /** With no values, the text may be several statements, which take effect together. */
  async rows<Row>(text: string, values?: unknown[]): Promise<Row[]> {
    try {
      const { rows = [] } = await this.#pool.query(text, values);
      return rows as Row[];
    } catch (error) {
      throw this.#unavailable(error);
    }
  }

  /** The rows of a query as they were at one moment, a page at a time. */
  async *pages<Row>(query: string, size: number): AsyncGenerator<Row[]> {
    let client: pg.PoolClient | undefined;
    try {
      client = (await this.#pool.connect()).on("error", () => {});
      // WITH HOLD has the server keep a copy, so that no transaction stays open for a slow reader.
      await client.query(`DECLARE pages CURSOR WITH HOLD FOR ${query}`);
      for (
        let { rows } = await client.query(`FETCH ${size} FROM pages`);
        rows.length > 0;
        { rows } = await client.query(`FETCH ${size} FROM pages`)
      )
        yield rows as Row[];
    } catch (error) {
      throw this.#unavailable(error);
    } finally {
      client?.release(true);
    }
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  /** It names no more than the host, since the URL may hold a password. */
  #unavailable(cause: unknown): DunlinError {
    const message = messageOf(cause);
    const lacksPassword = message.includes("client password must be");
    const said = lacksPassword ? "it asks for a password" : message;
    const hint = HINTS[lacksPassword ? WRONG_PASSWORD : (codeOf(cause) ?? "")];
    return new DunlinError(
      "ServiceUnavailable",
      `PostgreSQL at ${this.#host} failed: ${said}`,
      hint ?? "Check --store, and that the database is up.",
      { cause },
    );
  }
}
