import { createWriteStream } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { codeOf, messageOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { MiB } from "../../core/base/units.ts";
import type { ExecutionRef } from "../../core/model/execution.ts";
import { sizeOf } from "../../core/platform/files.ts";
import {
  type Abandonment,
  blobPath,
  type LogEnd,
  type SegmentPlace,
  type SigningRequest,
  secretsPath,
  type UploadRef,
  type UploadState,
  uploadPath,
} from "../../core/protocol/transfers.ts";
import { type HttpsClient, isRetryable } from "./https-client.ts";
import { keepTrying, type Uplink } from "./transfer-retry.ts";

export const CHUNK_BYTES_MAX = 1 * MiB;
/** About what a request and its answer add to a body, which for a live log is most of the traffic. */
const REQUEST_BYTES = 500;

/** Tries in a row that get nowhere although the control link is up: about eight minutes' worth. */
const FRUITLESS_TRIES_MAX = 24;

const DISK_ERRORS: ReadonlySet<unknown> = new Set([
  "ENOSPC",
  "EDQUOT",
  "EROFS",
  "EIO",
  "ENOENT",
  "EACCES",
]);

/** A second go mends bytes that a power cut at the other end left wrong. A third would not. */
export const UPLOAD_PASSES_MAX = 2;

export interface BlobFile {
  path: string;
  sha256: string;
  size: number;
  /** It is a part of a spool, and a smaller part can be sent instead if there is no space for it. */
  isDivisible?: boolean;
}

/**
 * Moves bulk data to and from the orchestrator. Each call outlasts any loss of the link and goes on
 * from where it was cut; it ends with success, a refusal, the signal, or HTTPS alone being broken.
 */
export interface BlobClient {
  /** Fills the file, keeping what it already holds. The caller checks the digest. */
  download(execution: ExecutionRef, file: BlobFile, signal: AbortSignal): Promise<void>;
  /** Answers with the offset at which the orchestrator wants the next bytes. */
  append(
    upload: UploadRef,
    offset: number,
    bytes: Uint8Array,
    signal: AbortSignal,
    place?: SegmentPlace,
  ): Promise<number>;
  /** Has the segments of a rotated log made a blob, if they have all arrived. */
  endLog(upload: UploadRef, end: LogEnd, signal: AbortSignal): Promise<UploadState>;
  /** Sends what the orchestrator lacks of the file, and has it made a blob. */
  upload(upload: UploadRef, file: BlobFile, signal: AbortSignal): Promise<void>;
  /** Tells those who wait for a kept result why it won't come. */
  abandon(upload: UploadRef, why: Abandonment, signal: AbortSignal): Promise<void>;
  /** By name, those that the execution's job refers to. */
  secrets(execution: ExecutionRef, signal: AbortSignal): Promise<Record<string, string>>;
  /** A URL for one step of an upload to the orchestrator's bucket. */
  presign(upload: UploadRef, request: SigningRequest, signal: AbortSignal): Promise<string>;
}

export class HttpsBlobClient implements BlobClient {
  readonly #https: HttpsClient;
  readonly #uplink: Uplink;

  constructor(https: HttpsClient, uplink: Uplink) {
    this.#https = https;
    this.#uplink = uplink;
  }

  download(execution: ExecutionRef, file: BlobFile, signal: AbortSignal): Promise<void> {
    return this.downloadFrom(blobPath(execution, file.sha256), file, signal);
  }

  downloadFrom(path: string, file: BlobFile, signal: AbortSignal): Promise<void> {
    return this.#keepTrying(signal, async (madeProgress) => {
      const offset = await sizeOf(file.path);
      if (offset !== undefined && offset >= file.size) return;
      const response = await this.#https.call({
        method: "GET",
        path,
        headers: { Range: `bytes=${offset ?? 0}-` },
        signal,
      });
      const saving = pipeline(response, createWriteStream(file.path, { flags: "a" }));
      response.on("data", ({ length }: Buffer) => this.#uplink.meter?.add(length));
      let size = 0;
      try {
        await saving;
      } finally {
        size = (await sizeOf(file.path)) ?? 0;
        if (size > (offset ?? 0)) madeProgress();
      }
      if (size < file.size) throw new Error("the download was cut short");
    });
  }

  async append(
    upload: UploadRef,
    offset: number,
    body: Uint8Array,
    signal: AbortSignal,
    place?: SegmentPlace,
  ): Promise<number> {
    const { meter } = this.#uplink;
    await meter?.whenAvailable(signal);
    const inSegment = place ? `&segment=${place.segment}&after=${place.after}` : "";
    const path = `${uploadPath(upload)}?offset=${offset}${inSegment}`;
    const send = async (bytes: Uint8Array): Promise<number> => {
      const call = { method: "PATCH", path, body: bytes, signal } as const;
      const { size } = await this.#https.json<UploadState>(call);
      meter?.add(bytes.length + REQUEST_BYTES);
      return size;
    };
    let tries = 0;
    return this.#keepTrying(signal, async () => {
      // The orchestrator keeps what arrived before a cut. An empty request asks how much that was.
      const arrived = tries++ > 0 && body.length > 0 ? await send(new Uint8Array()) : offset;
      if (arrived <= offset) return send(body);
      meter?.add(Math.min(arrived - offset, body.length));
      return arrived;
    });
  }

  async upload(upload: UploadRef, file: BlobFile, signal: AbortSignal): Promise<void> {
    const query = `sha256=${file.sha256}&size=${file.size}${file.isDivisible ? "&divisible=true" : ""}`;
    for (let passes = 0; ; passes++) {
      const { size, committed } = await this.#commit(upload, query, signal);
      if (committed) return;
      if (passes === UPLOAD_PASSES_MAX)
        throw new Error(`${file.path} no longer matches its digest`);
      await this.#sendFrom(size, upload, file, signal);
    }
  }

  endLog(upload: UploadRef, end: LogEnd, signal: AbortSignal): Promise<UploadState> {
    return this.#commit(upload, `sha256=${end.sha256}&size=${end.size}&from=${end.from}`, signal);
  }

  async abandon(upload: UploadRef, why: Abandonment, signal: AbortSignal): Promise<void> {
    await this.#post(`${uploadPath(upload)}/abandon`, why, signal);
  }

  secrets(execution: ExecutionRef, signal: AbortSignal): Promise<Record<string, string>> {
    return this.#post(secretsPath(execution), {}, signal);
  }

  async presign(upload: UploadRef, request: SigningRequest, signal: AbortSignal): Promise<string> {
    return (await this.#post<{ url: string }>(`${uploadPath(upload)}/presign`, request, signal))
      .url;
  }

  #commit(upload: UploadRef, query: string, signal: AbortSignal): Promise<UploadState> {
    const path = `${uploadPath(upload)}/commit?${query}`;
    return this.#keepTrying(signal, () => this.#https.json({ method: "POST", path, signal }));
  }

  #post<T>(path: string, content: object, signal: AbortSignal): Promise<T> {
    const body = JSON.stringify(content);
    return this.#keepTrying(signal, () => this.#https.json({ method: "POST", path, body, signal }));
  }

  async #sendFrom(
    start: number,
    upload: UploadRef,
    file: BlobFile,
    signal: AbortSignal,
  ): Promise<void> {
    const handle = await open(file.path);
    try {
      const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES_MAX, file.size));
      for (let offset = start; offset < file.size; ) {
        const { bytesRead } = await handle.read(buffer, 0, buffer.length, offset);
        if (bytesRead === 0) return;
        offset = await this.append(upload, offset, buffer.subarray(0, bytesRead), signal);
      }
    } finally {
      await handle.close();
    }
  }

  async #keepTrying<T>(
    signal: AbortSignal,
    attempt: (madeProgress: () => void) => Promise<T>,
  ): Promise<T> {
    try {
      return await keepTrying(
        this.#uplink,
        {
          signal,
          isRetryable: isLinkTrouble,
          shouldGiveUp: ({ tries }) => tries >= FRUITLESS_TRIES_MAX,
        },
        attempt,
      );
    } catch (error) {
      if (signal.aborted || !isLinkTrouble(error)) throw error;
      throw new RunError(
        "NodeError",
        `The node reaches the broker, but its transfers keep failing: ${messageOf(error)}`,
        "Check that it can reach the orchestrator's HTTPS port too.",
      );
    }
  }
}

function isLinkTrouble(error: unknown): boolean {
  // A certificate that has run out is being renewed, and a node that is not a member may become one.
  return (
    (isRetryable(error) || codeOf(error) === "Unauthorized") && !DISK_ERRORS.has(codeOf(error))
  );
}
