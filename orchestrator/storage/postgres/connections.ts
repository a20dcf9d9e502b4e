import pg from "pg";
import { codeOf, messageOf } from "../../../core/base/errors.ts";
import { type TlsSettings, tlsSettingsOf } from "./tls.ts";

const CONNECT_MS_MAX = 5000;

export interface PoolLimits {
  connections: number;
  answerMsMax: number;
}

/** Pooled connections, each made with or without TLS in the order in which libpq would try. */
export class Connections {
  /** The server's address for messages, which must not show the URL's password. */
  readonly address: string;
  readonly #tls: TlsSettings;
  readonly #limit: number;
  /** One pool for each attempt, because a pool makes all its connections in the same way. */
  readonly #pools: pg.Pool[];

  constructor(url: string, { connections, answerMsMax }: PoolLimits, env: NodeJS.ProcessEnv) {
    this.#tls = tlsSettingsOf(url, env);
    this.#limit = connections;
    const { plainUrl: connectionString, attempts, isDirect } = this.#tls;
    const { host, port } = new pg.Client({ connectionString, ssl: true });
    this.address = `${host}:${port}`;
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

  async query(text: string, values?: unknown[]): Promise<pg.QueryResult> {
    const client = await this.#take();
    try {
      const result = await client.query(text, values);
      client.release();
      return result;
    } catch (error) {
      client.release(true);
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.end()));
  }

  /** Each new connection begins with the first attempt, so one failure does not turn TLS off for good. */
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
