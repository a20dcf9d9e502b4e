import pg from "pg";
import { codeOf, DunlinError, messageOf } from "../../../core/base/errors.ts";
import { SCHEMA } from "./schema.ts";
import { type TlsSettings, tlsSettingsOf } from "./tls.ts";

const CONNECT_MS_MAX = 5000;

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

interface PoolLimits {
  connections: number;
  answerMsMax: number;
}

/**
 * Each query is one message to the server, and leaves no open transaction and no state in its session.
 * So a process that freezes holds no lock, and a pooler may send each query over another connection.
 */
export class Database {
  /** The server's address for messages, which must not show the URL's password. */
  readonly #address: string;
  readonly #tls: TlsSettings;
  readonly #limit: number;
  /** One pool for each attempt, because a pool makes all its connections in the same way. */
  readonly #pools: pg.Pool[];

  constructor(url: string, { connections, answerMsMax }: PoolLimits, env = process.env) {
    this.#tls = tlsSettingsOf(url, env);
    this.#limit = connections;
    const { plainUrl: connectionString, attempts, isDirect } = this.#tls;
    const { host, port } = new pg.Client({ connectionString, ssl: true });
    this.#address = `${host}:${port}`;
    const isUnixSocket = host.startsWith("/");
    this.#pools = (isUnixSocket ? [false] : attempts).map((ssl) =>
      new pg.Pool({
        connectionString,
        ssl,
        sslnegotiation: ssl && isDirect ? "direct" : "postgres",
        application_name: "dunlin",
        max: connections,
        keepAlive: true,
        connectionTimeoutMillis: CONNECT_MS_MAX,
        query_timeout: answerMsMax,
      })
        // A broken connection fails its current query, and is replaced for the next query.
        .on("error", () => {})
        .on("connect", (client) => client.on("error", () => {})),
    );
  }

  async createTables(): Promise<void> {
    await this.rows(SCHEMA);
  }

  /** Without `values`, the text may hold several statements, which run in one transaction. */
  async rows<Row>(text: string, values?: unknown[]): Promise<Row[]> {
    let client: pg.PoolClient | undefined;
    try {
      client = await this.#take();
      const { rows = [] } = await client.query(text, values);
      client.release();
      return rows as Row[];
    } catch (error) {
      client?.release(true);
      throw error instanceof DunlinError ? error : this.#unavailable(error);
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.end()));
  }

  #unavailable(cause: unknown): DunlinError {
    const message = messageOf(cause);
    const lacksPassword = message.includes("client password must be");
    const reason = lacksPassword ? "it asks for a password" : message;
    const hint = HINTS[lacksPassword ? WRONG_PASSWORD : (codeOf(cause) ?? "")];
    return new DunlinError(
      "ServiceUnavailable",
      `PostgreSQL at ${this.#address} failed: ${reason}`,
      hint ??
        (/certificate|SSL|TLS/.test(message)
          ? TLS_HINT
          : "Check --store, and that the database is up."),
      { cause },
    );
  }

  /** Each new connection tries libpq's attempts in order, so one failure does not turn TLS off for good. */
  async #take(): Promise<pg.PoolClient> {
    const [first, second] = this.#pools as [pg.Pool, pg.Pool?];
    if (second && first.idleCount === 0)
      if (second.idleCount > 0 || second.totalCount >= this.#limit) return second.connect();
    await this.#readFilesFor(first);
    try {
      return await first.connect();
    } catch (refusal) {
      if (!second || !deservesSecondAttempt(refusal, !!first.options.ssl)) throw refusal;
      await this.#readFilesFor(second);
      return second.connect().catch((error: unknown) => {
        throw combined(refusal, error);
      });
    }
  }

  async #readFilesFor(pool: pg.Pool): Promise<void> {
    if (pool.options.ssl && pool.idleCount === 0 && pool.totalCount < this.#limit)
      pool.options.ssl = await this.#tls.readOptions();
  }
}

/** True if the server refused the login or the TLS handshake failed, and false if it is unreachable. */
function deservesSecondAttempt(error: unknown, usedTls: boolean): boolean {
  const code = codeOf(error) ?? "";
  // PgBouncer gives every refusal the code 08P01.
  if (error instanceof pg.DatabaseError) return /^(28|08P01)/.test(code);
  const isUnreachable = /^E(CONNREFUSED|NOTFOUND|AI_AGAIN|\w+UNREACH|TIMEDOUT)$/.test(code);
  return usedTls && !isUnreachable && !/timeout|password/.test(messageOf(error));
}

/** Reports both attempts' errors, because either may be the cause, unless the server simply has no TLS. */
function combined(first: unknown, second: unknown): unknown {
  const errors = [first, second].filter((each) => !/does not support SSL/.test(messageOf(each)));
  const message = [...new Set(errors.map(messageOf))].join("; then ");
  return Object.assign(new Error(message, { cause: second }), { code: codeOf(errors[0]) });
}
