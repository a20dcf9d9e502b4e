import { DunlinError, messageOf } from "../../../core/base/errors.ts";
import { Alarm } from "../../../core/platform/clock.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import type { Database } from "./database.ts";

/** By the database's clock, so that the orchestrators' own need not agree. */
const LEASE_MS = 5000;
const RENEW_MS = 1000;
/** Its holder trusts it for less, by its own monotonic clock, from before it asked. */
const TRUSTED_MS = LEASE_MS - RENEW_MS;
/** An orchestrator that has been away for longer is no longer named to agents. */
const NAMED_FOR = "7 days";
const NAMED_MAX = 8;

const EXPIRY = `clock_timestamp() + interval '${LEASE_MS} milliseconds'`;

/** Who leads, as a standby sees it. */
export interface Leadership {
  isVacant: boolean;
  /** Absent until the leader listens. */
  url: string | null;
  holder: string | null;
}

export async function readLeadership(database: Database): Promise<Leadership> {
  const [row] = await database.rows<Leadership>(
    `SELECT expires_at < clock_timestamp() AS "isVacant", url, holder FROM dunlin_lease`,
  );
  return row as Leadership;
}

export async function notePresence(database: Database, url: string): Promise<void> {
  await database.rows(
    "INSERT INTO dunlin_orchestrators VALUES ($1, now()) ON CONFLICT (url) DO UPDATE SET seen_at = now()",
    [url],
  );
}

/** The right to write, for one term. */
export class Lease {
  /** Every commit checks it. */
  epoch: string;
  /** Of all orchestrators' ports for agents, its own first. Empty until that is announced. */
  urls: string[] = [];
  onNewUrls: (() => void) | undefined;
  /** Called once, when another orchestrator turns out to have taken over, or on giving up. */
  onLost: (() => void) | undefined;
  /** Whether to give up once it has run out unrenewed, without waiting to hear of a successor. */
  endsWhenCutOff = false;
  wasCutOff = false;
  readonly #database: Database;
  readonly #platform: Platform;
  readonly #holder: string;
  readonly #renewal: Alarm;
  #url: string | null = null;
  #trustedUntilMs: number;
  #renewing: Promise<void> | undefined;
  #isOver = false;

  private constructor(
    database: Database,
    platform: Platform,
    taken: { holder: string; epoch: string; atMs: number },
  ) {
    this.#database = database;
    this.#platform = platform;
    this.#holder = taken.holder;
    this.epoch = taken.epoch;
    this.#trustedUntilMs = taken.atMs + TRUSTED_MS;
    this.#renewal = new Alarm(platform.clock);
    this.#renewal.set(RENEW_MS, () => void this.#renew());
  }

  /** Nothing, if another holds it. */
  static async take(database: Database, platform: Platform): Promise<Lease | undefined> {
    const [holder, atMs] = [platform.random.uuid(), platform.clock.monotonicMs()];
    const [row] = await database.rows<{ epoch: string }>(
      `UPDATE dunlin_lease SET epoch = epoch + 1, holder = $1, url = NULL, expires_at = ${EXPIRY}
       WHERE expires_at < clock_timestamp() RETURNING epoch`,
      [holder],
    );
    return row && new Lease(database, platform, { holder, epoch: row.epoch, atMs });
  }

  get isTrusted(): boolean {
    return !this.#isOver && this.#platform.clock.monotonicMs() < this.#trustedUntilMs;
  }

  /** For what the database can't refuse, such as answering from memory. @throws unless it still leads. */
  async confirm(): Promise<void> {
    if (!this.isTrusted) await this.#renew();
    if (!this.isTrusted) throw notLeading();
  }

  async announce(url: string): Promise<void> {
    this.#url = url;
    await notePresence(this.#database, url);
    await this.#renewing;
    await this.#renew();
    // It may have been lost before anyone listened.
    if (this.#isOver) this.#lose();
  }

  /** After a commit whose answer never came. It has either landed by now, or never will. */
  async shutOutEarlierCommits(): Promise<void> {
    const [row] = await this.#database.rows<{ epoch: string }>(
      "UPDATE dunlin_lease SET epoch = epoch + 1 WHERE holder = $1 RETURNING epoch",
      [this.#holder],
    );
    if (!row) throw notLeading();
    this.epoch = row.epoch;
  }

  /** Gives it up, so that a standby need not wait. */
  async close(): Promise<void> {
    this.#isOver = true;
    await this.#renewing;
    this.#renewal.clear();
    await this.#database
      .rows(
        "UPDATE dunlin_lease SET expires_at = '-infinity', epoch = epoch + 1, holder = NULL, url = NULL WHERE holder = $1",
        [this.#holder],
      )
      .catch(() => {});
  }

  #renew(): Promise<void> {
    if (this.#isOver) return Promise.resolve();
    this.#renewing ??= this.#ask()
      .catch((error: unknown) => {
        const { logger, clock } = this.#platform;
        logger.warn({ error: messageOf(error) }, "Could not renew the lease");
        const hasRunOut = clock.monotonicMs() > this.#trustedUntilMs + LEASE_MS - TRUSTED_MS;
        if (this.#isOver || !hasRunOut || !this.endsWhenCutOff) return;
        this.wasCutOff = true;
        this.#lose();
      })
      .finally(() => {
        this.#renewing = undefined;
        if (!this.#isOver) this.#renewal.set(RENEW_MS, () => void this.#renew());
      });
    return this.#renewing;
  }

  async #ask(): Promise<void> {
    const atMs = this.#platform.clock.monotonicMs();
    const [row] = await this.#database.rows<{ others: string[] }>(
      `UPDATE dunlin_lease SET expires_at = ${EXPIRY}, url = $2 WHERE holder = $1
       RETURNING array(
         SELECT url FROM dunlin_orchestrators WHERE url <> $2 AND seen_at > now() - interval '${NAMED_FOR}'
         ORDER BY seen_at DESC LIMIT ${NAMED_MAX - 1}
       ) AS others`,
      [this.#holder, this.#url],
    );
    if (row) {
      this.#trustedUntilMs = atMs + TRUSTED_MS;
      const before = this.urls.join();
      if (this.#url) this.urls = [this.#url, ...row.others.sort()];
      if (this.urls.join() !== before) this.onNewUrls?.();
    } else if (!this.#isOver) this.#lose();
  }

  #lose(): void {
    const { onLost } = this;
    this.#isOver = true;
    this.onLost = undefined;
    onLost?.();
  }
}

export function notLeading(): DunlinError {
  return new DunlinError(
    "ServiceUnavailable",
    "This orchestrator can't tell that it still leads",
    "Try again shortly. If it lasts, check the database.",
  );
}
