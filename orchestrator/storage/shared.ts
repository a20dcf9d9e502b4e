import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError, invalid, messageOf } from "../../core/base/errors.ts";
import { type S3Location, s3Address } from "../../core/model/task/storage.ts";
import { Cleanup } from "../../core/platform/cleanup.ts";
import {
  exists,
  makePrivateDirectory,
  syncPath,
  unlessMissing,
  writeFileDurably,
} from "../../core/platform/files.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { type Authority, hasKeys, KEYS_FILE, openAuthority } from "../access/authority.ts";
import { REPLACED, STAGED } from "../backup/restore.ts";
import { BLOBS_DIRECTORY } from "../blobs/backend.ts";
import { BlobStore } from "../blobs/blob-store.ts";
import { DiskBudget } from "../blobs/disk-budget.ts";
import { S3Backend } from "../blobs/s3-backend.ts";
import type { ServerOptions } from "../server-options.ts";
import { keys, STORE_DIRECTORY } from "../state/layout.ts";
import { Database } from "./postgres/database.ts";
import { Lease } from "./postgres/lease.ts";
import { PostgresStore } from "./postgres/store.ts";
import { SHARED_MARK, type Term } from "./term.ts";

const NO_BLOB = "0".repeat(64);

interface FleetRow {
  id: string;
  caFingerprint: string | null;
  blobs: string | null;
}

/** A fleet in PostgreSQL and S3, which several orchestrators share. Each keeps only the keys on its disk. */
export class SharedStorage {
  /** The lease has its own connections, so that a renewal never waits for a slow query. */
  readonly leases: Database;
  readonly #entries: Database;
  readonly #options: ServerOptions;
  readonly #blobs: S3Location;
  readonly #closing = new AbortController();
  #authority: Authority | undefined;
  #lastLease: Lease | undefined;

  private constructor(options: ServerOptions, url: string, blobs: S3Location) {
    this.#options = options;
    this.#blobs = blobs;
    this.leases = new Database(url, { connections: 2, answerMsMax: 3000 });
    this.#entries = new Database(url, { connections: 8, answerMsMax: 120_000 });
  }

  static async open(options: ServerOptions, url: string): Promise<SharedStorage> {
    if (!options.blobs)
      throw invalid(
        "--store needs --blobs",
        "Give a bucket for modules, logs and results, like --blobs s3://dunlin/blobs.",
      );
    const storage = new SharedStorage(options, url, options.blobs);
    try {
      await makePrivateDirectory(options.directory);
      await storage.#entries.createTables();
      await storage.#finishRestore();
      return storage;
    } catch (error) {
      await storage.close();
      throw error;
    }
  }

  /** The authority that the last call of `lead` checked, so that a standby needs no database. */
  get authority(): Authority {
    if (!this.#authority) throw new Error("the keys have not been checked yet");
    return this.#authority;
  }

  /** @throws unless this orchestrator has the keys and the bucket that the first one had. */
  async #checkedAuthority(): Promise<Authority> {
    const { directory, clock, certificateLifetimeMs } = this.#options;
    const wrongKeys = invalid(
      `${join(directory, KEYS_FILE)} does not hold the keys of the fleet in that database`,
      `Copy ${KEYS_FILE} there from another of its orchestrators, or give an empty database.`,
    );
    if ((await this.#fleet()).caFingerprint && !(await hasKeys(directory))) throw wrongKeys;
    const authority = await openAuthority(directory, clock, certificateLifetimeMs);
    const blobs = s3Address(this.#blobs).replace(/\/+$/, "");
    await this.#entries.rows(
      "UPDATE dunlin_fleet SET ca_fingerprint = $1 WHERE ca_fingerprint IS NULL",
      [authority.caFingerprint],
    );
    const known = await this.#fleet();
    if (known.caFingerprint !== authority.caFingerprint) throw wrongKeys;
    if (known.blobs === null) {
      // The bucket is tested before it is recorded, so that a typo does not become permanent.
      await (await this.#openBackend(async () => {}, this.#closing.signal)).sizes();
      await this.#entries.rows("UPDATE dunlin_fleet SET blobs = $1 WHERE blobs IS NULL", [blobs]);
    } else if (known.blobs !== blobs)
      throw invalid(
        `This fleet's blobs are in ${known.blobs}`,
        "Give that as --blobs. To move them, restore a backup into a new database.",
      );
    else if (!this.#authority) void this.#tryBucket();
    return authority;
  }

  /** Warns of wrong credentials, which would otherwise show only at a takeover. The start does not wait. */
  async #tryBucket(): Promise<void> {
    const { signal } = this.#closing;
    try {
      await (await this.#openBackend(async () => {}, signal)).size(NO_BLOB);
    } catch (error) {
      if (signal.aborted) return;
      const hint = error instanceof DunlinError ? error.hint : undefined;
      this.#options.logger.warn({ error: messageOf(error), hint }, "Could not use the bucket");
    }
  }

  /** Returns undefined if another orchestrator leads, or may be leading. */
  async lead(): Promise<Term | undefined> {
    const { directory } = this.#options;
    const wasCutOff = this.#lastLease?.wasCutOff;
    this.#lastLease = undefined;
    if (wasCutOff) return undefined;
    const authority = await this.#checkedAuthority();
    this.#authority = authority;
    const hasOwnStore = await exists(join(directory, STORE_DIRECTORY));
    if (hasOwnStore) await this.#requireEmpty();
    else await writeFileDurably(join(directory, SHARED_MARK), "");
    const lease = await Lease.take(this.leases, this.#options);
    if (!lease && hasOwnStore) throw this.#twoFleets();
    if (!lease) return undefined;
    // With the embedded broker, a cut-off leader must step down, or its nodes would not move to the successor.
    lease.endsWhenCutOff = this.#options.broker === undefined;
    this.#lastLease = lease;

    return Cleanup.build(async (cleanup) => {
      cleanup.add(lease);
      const ended = new AbortController();
      cleanup.add({ close: () => ended.abort() });
      const store = new PostgresStore(this.#entries, lease);
      await store.dropLeftovers();
      const backend = await this.#openBackend(() => lease.confirm(), ended.signal);
      if (hasOwnStore) await this.#import(directory, store, backend);
      const adoptRestore = async (): Promise<void> => {
        await this.#import(join(directory, STAGED), store, backend);
        await this.#finishRestore();
      };
      const budget = new DiskBudget(directory, this.#options.clock);
      const blobs = await BlobStore.open(directory, backend);
      return { store, authority, lease, adoptRestore, budget, blobs };
    });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.leases.close(), this.#entries.close()]);
  }

  /** Replaces the shared data with a data directory's blobs and store, and then moves the originals aside. */
  async #import(from: string, store: PostgresStore, backend: S3Backend): Promise<void> {
    const { directory, clock } = this.#options;
    const level = await openLevelStore(join(from, STORE_DIRECTORY));
    try {
      for (const digest of (await unlessMissing(readdir(join(from, BLOBS_DIRECTORY)))) ?? [])
        if ((await backend.size(digest)) === undefined)
          await backend.copyIn(digest, join(from, BLOBS_DIRECTORY, digest));
      await store.replaceAll(level.snapshot(), (await openAuthority(from, clock)).caFingerprint);
    } finally {
      await level.close();
    }
    if (from !== directory) return;
    await writeFileDurably(join(directory, SHARED_MARK), "");
    await rm(join(directory, REPLACED), { recursive: true, force: true });
    await mkdir(join(directory, REPLACED), { mode: 0o700 });
    for (const part of [STORE_DIRECTORY, BLOBS_DIRECTORY])
      await unlessMissing(rename(join(directory, part), join(directory, REPLACED, part)));
    await syncPath(directory);
  }

  /** The database records whether a restore took place. If it did, this adopts the backup's keys. */
  async #finishRestore(): Promise<void> {
    const { directory, clock } = this.#options;
    const staged = join(directory, STAGED);
    if (await hasKeys(staged)) {
      const { caFingerprint } = await openAuthority(staged, clock);
      if (caFingerprint === (await this.#fleet()).caFingerprint)
        await rename(join(staged, KEYS_FILE), join(directory, KEYS_FILE));
      await syncPath(directory);
    }
    await rm(staged, { recursive: true, force: true });
  }

  async #requireEmpty(): Promise<void> {
    const used = await this.#entries.rows("SELECT FROM dunlin_entries WHERE key = $1", [
      keys.watermark,
    ]);
    if (used.length > 0) throw this.#twoFleets();
  }

  #twoFleets(): Error {
    const path = join(this.#options.directory, STORE_DIRECTORY);
    return invalid(
      `Both ${path} and the database hold a fleet`,
      "To use the database's, move that folder away. To use the folder's, give an empty database.",
    );
  }

  /** Each database gets its own prefix in the bucket, because retention deletes unknown blobs under it. */
  async #openBackend(mayRemove: () => Promise<void>, signal: AbortSignal): Promise<S3Backend> {
    const { id } = await this.#fleet();
    const Key = `${this.#blobs.Key.replace(/\/+$/, "")}/${id}/`.replace(/^\//, "");
    const location = { ...this.#blobs, Key };
    return new S3Backend({ account: this.#options.s3 ?? {}, location, mayRemove, signal });
  }

  async #fleet(): Promise<FleetRow> {
    const [row] = await this.#entries.rows<FleetRow>(
      `SELECT id, ca_fingerprint AS "caFingerprint", blobs FROM dunlin_fleet`,
    );
    return row as FleetRow;
  }
}
