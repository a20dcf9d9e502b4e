import { DunlinError, messageOf } from "../../../core/base/errors.ts";
import { Alarm } from "../../../core/platform/clock.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import type { Database } from "./database.ts";

/** The lease is timed by the database's clock, so that the orchestrators' clocks need not agree. */
const LEASE_MS = 5000;
const RENEW_MS = 1000;
/** The holder trusts the lease for less time, counted on its monotonic clock from before its request. */
const TRUSTED_MS = LEASE_MS - RENEW_MS;
/** An orchestrator that has been down for longer than this is no longer advertised to agents. */
const ADVERTISED_FOR = "7 days";
const ADVERTISED_MAX = 8;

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

export async function registerOrchestrator(database: Database, url: string): Promise<void> {
  await database.rows(
    "INSERT INTO dunlin_orchestrators VALUES ($1, now()) ON CONFLICT (url) DO UPDATE SET seen_at = now()",
    [url],
  );
}

/** The right to write, for one term. */
export class Lease {
  /** Every commit checks the epoch. */
  epoch: string;
  /** The URLs at which agents reach each orchestrator, this one's first. Empty until `announce`. */
  urls: string[] = [];
  onNewUrls: (() => void) | undefined;
  /** Called once, when another orchestrator has taken over or this one gives up the lease. */
  onLost: (() => void) | undefined;
  /** Whether to give up as soon as the lease expires, without waiting to learn of a successor. */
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

  /** Returns undefined if another orchestrator holds the lease. */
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

  /** Guards work that the database can't fence, such as a reply from memory. @throws unless the lease is held. */
  async confirm(): Promise<void> {
    if (!this.isTrusted) await this.#renew();
    if (!this.isTrusted) throw notLeading();
  }

  async announce(url: string): Promise<void> {
    this.#url = url;
    await registerOrchestrator(this.#database, url);
    await this.#renewing;
    await this.#renew();
    // The lease may have been lost before `onLost` was set.
    if (this.#isOver) this.#lose();
  }

  /** Starts a new epoch, so that a commit whose reply never came has either been applied or never will be. */
  async fenceEarlierCommits(): Promise<void> {
    const [row] = await this.#database.rows<{ epoch: string }>(
      "UPDATE dunlin_lease SET epoch = epoch + 1 WHERE holder = $1 RETURNING epoch",
      [this.#holder],
    );
    if (!row) throw notLeading();
    this.epoch = row.epoch;
  }

  /** Releases the lease, so that a standby need not wait for it to expire. */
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
    this.#renewing ??= this.#extend()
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

  async #extend(): Promise<void> {
    const atMs = this.#platform.clock.monotonicMs();
    const [row] = await this.#database.rows<{ others: string[] }>(
      `UPDATE dunlin_lease SET expires_at = ${EXPIRY}, url = $2 WHERE holder = $1
       RETURNING array(
         SELECT url FROM dunlin_orchestrators WHERE url <> $2 AND seen_at > now() - interval '${ADVERTISED_FOR}'
         ORDER BY seen_at DESC LIMIT ${ADVERTISED_MAX - 1}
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
