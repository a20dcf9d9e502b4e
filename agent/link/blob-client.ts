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
  type InputQuery,
  type InputResultPage,
  inputResultPath,
  inputResultsPath,
  type LogEnd,
  type SegmentPlace,
  type SigningRequest,
  secretsPath,
  type TagQuery,
  tagsPath,
  type UploadRef,
  type UploadState,
  uploadPath,
} from "../../core/protocol/transfers.ts";
import { type HttpsClient, isRetryable } from "./https-client.ts";
import { keepTrying, type TryOptions, type Uplink } from "./transfer-retry.ts";

export const CHUNK_BYTES_MAX = 1 * MiB;
/** The approximate overhead of a request and its reply, which is most of a live log's traffic. */
const REQUEST_BYTES = 500;

/** The limit on consecutive tries without progress while MQTT is up: about eight minutes. */
const FAILED_TRIES_MAX = 24;

const LINK_RETRY: Omit<TryOptions, "signal"> = {
  isRetryable: isLinkError,
  shouldGiveUp: ({ tries }) => tries >= FAILED_TRIES_MAX,
};

const DISK_ERRORS = ["ENOSPC", "EDQUOT", "EROFS", "EIO", "ENOENT", "EACCES"];

/** A second pass repairs bytes that a power cut corrupted on the orchestrator. A third would not. */
export const UPLOAD_PASSES_MAX = 2;

export interface BlobFile {
  path: string;
  sha256: string;
  size: number;
  /** True for a part of a spool, where a smaller part can be sent if this one does not fit. */
  isDivisible?: boolean;
  /** The run of another job, if the file is its result. */
  resultOf?: ExecutionRef;
}

/**
 * Moves bulk data to and from the orchestrator. Each call survives a lost link and resumes. It
 * fails only on a refusal, an abort, or HTTPS failing while MQTT works.
 */
export interface BlobClient {
  /** Downloads the part of the file that is missing. The caller checks the digest. */
  download(execution: ExecutionRef, file: BlobFile, signal: AbortSignal): Promise<void>;
  /** A page of the results in one of the job's `job` sources. */
  inputResults(
    execution: ExecutionRef,
    query: InputQuery,
    signal: AbortSignal,
  ): Promise<InputResultPage>;
  /** Returns the offset at which the orchestrator wants the next bytes. */
  append(
    upload: UploadRef,
    offset: number,
    bytes: Uint8Array,
    signal: AbortSignal,
    place?: SegmentPlace,
  ): Promise<number>;
  /** Commits the segments of a rotated log as a blob, if they have all arrived. */
  endLog(upload: UploadRef, end: LogEnd, signal: AbortSignal): Promise<UploadState>;
  /** Sends the part of the file that the orchestrator lacks, and commits it as a blob. */
  upload(upload: UploadRef, file: BlobFile, signal: AbortSignal): Promise<void>;
  /** Reports why a kept result that was requested won't be uploaded. */
  abandon(upload: UploadRef, why: Abandonment, signal: AbortSignal): Promise<void>;
  /** The secrets that the execution's job refers to, by name. */
  secrets(execution: ExecutionRef, signal: AbortSignal): Promise<Record<string, string>>;
  /** The digest that the job's version runs for a tag. The first that any node proposes applies. */
  resolveTag(
    execution: ExecutionRef,
    query: TagQuery,
    signal: AbortSignal,
  ): Promise<string | undefined>;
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
    const { resultOf, sha256 } = file;
    const path = resultOf ? inputResultPath(execution, resultOf) : blobPath(execution, sha256);
    return this.downloadFrom(path, file, signal);
  }

  async inputResults(
    execution: ExecutionRef,
    query: InputQuery,
    signal: AbortSignal,
  ): Promise<InputResultPage> {
    const call = { method: "GET", path: inputResultsPath(execution, query), signal } as const;
    const page = await this.#keepTrying(signal, () => this.#https.json<InputResultPage>(call));
    this.#uplink.meter?.add(JSON.stringify(page).length + REQUEST_BYTES);
    return page;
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
      // The orchestrator keeps the bytes of an interrupted request. An empty request asks how many.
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

  async resolveTag(
    execution: ExecutionRef,
    query: TagQuery,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    return (await this.#post<{ digest?: string }>(tagsPath(execution), query, signal)).digest;
  }

  async presign(upload: UploadRef, request: SigningRequest, signal: AbortSignal): Promise<string> {
    return (await this.#post<{ url: string }>(`${uploadPath(upload)}/presign`, request, signal))
      .url;
  }

  #commit(upload: UploadRef, query: string, signal: AbortSignal): Promise<UploadState> {
    return this.#post(`${uploadPath(upload)}/commit?${query}`, undefined, signal);
  }

  #post<T>(path: string, content: object | undefined, signal: AbortSignal): Promise<T> {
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
      return await keepTrying(this.#uplink, { ...LINK_RETRY, signal }, attempt);
    } catch (error) {
      if (signal.aborted || !isLinkError(error)) throw error;
      throw new RunError(
        "NodeError",
        `The node reaches the broker, but its transfers keep failing: ${messageOf(error)}`,
        "Check that it can reach the orchestrator's HTTPS port too.",
      );
    }
  }
}

function isLinkError(error: unknown): boolean {
  const code = codeOf(error) ?? "";
  // `Unauthorized` is retried, because the certificate may be renewed or the node approved.
  return (isRetryable(error) || code === "Unauthorized") && !DISK_ERRORS.includes(code);
}
