import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import type { S3Location } from "../../core/model/task/storage.ts";
import { sizeOf } from "../../core/platform/files.ts";
import { type Body, DEFAULT_STALL_MS, Http } from "../../core/remote/http.ts";
import { RetryingHttp } from "../../core/remote/retrying-http.ts";
import type { S3Account } from "../../core/remote/s3/account.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { MissingObject } from "../../core/remote/s3/refusal.ts";
import { BucketSigner } from "../../core/remote/s3/signer.ts";
import type { BlobBackend } from "./backend.ts";

const DIGEST = /^[0-9a-f]{64}$/;

export interface S3BackendOptions {
  account: S3Account;
  /** The location's key is a prefix that ends with a slash. */
  location: S3Location;
  /** @throws if this orchestrator no longer leads, and so can't know which blobs are unused. */
  mayRemove(): Promise<void>;
  signal: AbortSignal;
}

export class S3Backend implements BlobBackend {
  readonly #bucket: S3Bucket;
  /** Deletes are not retried, because a retry might come after the lease has expired. */
  readonly #remover: S3Bucket;
  readonly #options: S3BackendOptions;

  constructor(options: S3BackendOptions) {
    this.#options = options;
    const signer = new BucketSigner(options.account, options.location);
    this.#bucket = new S3Bucket(new RetryingHttp({ stallMs: DEFAULT_STALL_MS }), signer);
    this.#remover = new S3Bucket(new Http({ stallMs: DEFAULT_STALL_MS }), signer);
  }

  size(digest: string): Promise<number | undefined> {
    return this.#bucket.stat(this.#keyOf(digest), undefined, this.#options.signal).then(
      ({ size }) => size,
      (error: unknown) => (error instanceof MissingObject ? undefined : unavailable(error)),
    );
  }

  async *read(digest: string, offset: number): AsyncGenerator<Uint8Array> {
    const headers = offset > 0 ? { Range: `bytes=${offset}-` } : undefined;
    const { signal } = this.#options;
    const reply = await this.#bucket
      .send({ method: "GET", key: this.#keyOf(digest), headers, signal })
      .catch(unavailable);
    try {
      if (reply.status !== 416) yield* reply.body;
    } finally {
      reply.discard();
    }
  }

  put(digest: string, bytes: Uint8Array): Promise<void> {
    return this.#put(digest, { size: bytes.length, read: () => [bytes] });
  }

  async copyIn(digest: string, path: string): Promise<void> {
    await this.#put(digest, { size: await sizeOf(path), read: () => createReadStream(path) });
  }

  async moveIn(digest: string, path: string): Promise<void> {
    await this.copyIn(digest, path);
    await rm(path);
  }

  async remove(digest: string): Promise<void> {
    const { mayRemove, signal } = this.#options;
    await mayRemove();
    const request = { method: "DELETE", key: this.#keyOf(digest), signal } as const;
    (await this.#remover.send(request).catch(unavailable)).discard();
  }

  async sizes(): Promise<Map<string, number>> {
    const { location, signal } = this.#options;
    const sizes = new Map<string, number>();
    let token: string | undefined;
    do {
      const { objects, nextToken } = await this.#bucket
        .list(location.Key, token, signal)
        .catch(unavailable);
      for (const { key, size } of objects) {
        const name = key.slice(location.Key.length);
        if (DIGEST.test(name)) sizes.set(name, size);
      }
      token = nextToken;
    } while (token);
    return sizes;
  }

  async #put(digest: string, body: Body): Promise<void> {
    await this.#bucket
      .put({ key: this.#keyOf(digest), body, signal: this.#options.signal })
      .catch(unavailable);
  }

  #keyOf(digest: string): string {
    return this.#options.location.Key + digest;
  }
}

function unavailable(cause: unknown): never {
  const hint = cause instanceof RunError ? cause.failure.hint : "Try again shortly.";
  throw new DunlinError(
    "ServiceUnavailable",
    `The bucket of --blobs failed: ${messageOf(cause)}`,
    hint,
    { cause },
  );
}
