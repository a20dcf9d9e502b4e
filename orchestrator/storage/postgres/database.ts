import { codeOf, DunlinError, messageOf } from "../../../core/base/errors.ts";
import { Connections, type PoolLimits } from "./connections.ts";

const WRONG_PASSWORD = "28P01";
/** Hints by SQLSTATE code. */
const HINTS: Record<string, string> = {
  [WRONG_PASSWORD]: "Check the user in --store, and give its password in PGPASSWORD.",
  "3D000": "Create the database, or name another in --store.",
  "42501": "The user in --store must be allowed to create tables. Make it the database's owner.",
  "53100": "Free space on the database's disk. A backup or a restore needs a copy of the store.",
  "28000": "Check the user and the sslmode in --store against the server's pg_hba.conf.",
  "08P01":
    "Check --store and PGPASSWORD against the pooler's settings, and that its database is up.",
};

const TLS_HINT = "Check sslmode and sslrootcert, in --store or in PGSSLMODE and PGSSLROOTCERT.";

/** The ID of the advisory lock. Any number works, as long as all orchestrators use the same one. */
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
 * Each query is one message to the server, and leaves no open transaction and no state in its session.
 * So a process that freezes holds no lock, and a pooler may send each query over another connection.
 */
export class Database {
  readonly #connections: Connections;

  constructor(url: string, limits: PoolLimits, env = process.env) {
    this.#connections = new Connections(url, limits, env);
  }

  async createTables(): Promise<void> {
    await this.rows(SCHEMA);
  }

  /** Without `values`, the text may hold several statements, which run in one transaction. */
  async rows<Row>(text: string, values?: unknown[]): Promise<Row[]> {
    try {
      const { rows = [] } = await this.#connections.query(text, values);
      return rows as Row[];
    } catch (error) {
      throw error instanceof DunlinError ? error : this.#unavailable(error);
    }
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  #unavailable(cause: unknown): DunlinError {
    const message = messageOf(cause);
    const lacksPassword = message.includes("client password must be");
    const reason = lacksPassword ? "it asks for a password" : message;
    const hint = HINTS[lacksPassword ? WRONG_PASSWORD : (codeOf(cause) ?? "")];
    return new DunlinError(
      "ServiceUnavailable",
      `PostgreSQL at ${this.#connections.address} failed: ${reason}`,
      hint ??
        (/certificate|SSL|TLS/.test(message)
          ? TLS_HINT
          : "Check --store, and that the database is up."),
      { cause },
    );
  }
}
