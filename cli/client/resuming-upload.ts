import { Readable } from "node:stream";
import type { UploadView } from "../../core/api/replies/index.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { KiB, MiB } from "../../core/base/units.ts";
import { systemClock } from "../../core/platform/clock.ts";
import type { ApiConnection } from "./connection.ts";
import type { SubmitOptions } from "./inputs.ts";
import type { LocalFile } from "./local-file.ts";
import { OUTAGE_BACKOFF, OUTAGE_FAILURES_MAX, type RetryPolicy, retryStream } from "./retry.ts";

/** A piece grows while it is quick, so that a dead link is noticed within the usual timeout. */
const PIECE_BYTES = { min: 64 * KiB, max: 8 * MiB };
const QUICK_PIECE_MS = 2000;
/** The last reply waits until the file is verified and stored, perhaps on an SD card or in S3. */
const STORED_BYTES_PER_MS_MIN = 2000;

type UploadState = Pick<UploadView, "SHA256" | "Size" | "Received">;

interface UploadOptions extends Pick<SubmitOptions, "onSent" | "onInterrupted"> {
  /** By default the client's. */
  namespace: string | undefined;
}

/** Uploads files in turn, and reports their progress as one. */
export async function uploadEach(
  api: ApiConnection,
  uploads: { file: LocalFile; state: UploadState }[],
  { onSent, ...options }: UploadOptions,
): Promise<void> {
  const totalBytes = uploads.reduce((sum, { file }) => sum + file.size, 0);
  let doneBytes = 0;
  for (const { file, state } of uploads) {
    const report = (bytes: number): void => onSent?.(doneBytes + bytes, totalBytes);
    await resumingUpload(api, file, state, options, report);
    doneBytes += file.size;
  }
}

/** Sends the rest of a file, and resumes after a cut connection or a restart of the orchestrator. */
async function resumingUpload(
  api: ApiConnection,
  file: LocalFile,
  { SHA256, Size, Received }: UploadState,
  { namespace, onInterrupted }: UploadOptions,
  onSent: (bytes: number) => void,
): Promise<void> {
  const buffer = new Uint8Array(Math.min(Size, PIECE_BYTES.max));
  let offset = Received;
  const send = (bytes: Uint8Array): Promise<UploadView> =>
    api.json(
      "PATCH",
      `uploads/${SHA256}`,
      { ...(namespace && { namespace }), size: Size, offset },
      {
        body: Readable.from([bytes], { objectMode: false }),
        headers: { "Content-Length": String(bytes.length) },
        graceMs: offset + bytes.length === Size ? Size / STORED_BYTES_PER_MS_MIN : 0,
      },
    );
  async function* attempt(madeProgress: () => void): AsyncGenerator<number> {
    // The first request is empty. It asks how much of an interrupted request has arrived.
    for (let pieceBytes = 0; ; ) {
      const startMs = systemClock.monotonicMs();
      const state = await send(await file.read(offset, pieceBytes, buffer));
      if (state.Received > offset) madeProgress();
      offset = state.Received;
      yield offset;
      if (state.IsStored) return;
      const isQuick = systemClock.monotonicMs() - startMs < QUICK_PIECE_MS;
      const wanted = isQuick ? pieceBytes * 2 : Math.floor(pieceBytes / 2);
      pieceBytes = Math.min(Math.max(wanted, PIECE_BYTES.min), PIECE_BYTES.max);
    }
  }
  const policy: RetryPolicy<number> = {
    backoff: OUTAGE_BACKOFF,
    shouldRetry(error, failures) {
      if (!(error instanceof DunlinError) || !error.retryable) return false;
      if (failures === 1) onInterrupted?.(error);
      return failures <= OUTAGE_FAILURES_MAX;
    },
  };
  const sendRest = async (): Promise<void> => {
    for await (const bytes of retryStream(policy, attempt)) onSent(bytes);
  };
  try {
    await sendRest();
  } catch (error) {
    if (!(error instanceof DunlinError) || error.code !== "ValidationError") throw error;
    // The digest did not match. Unless the file has changed, a power cut damaged the orchestrator's part.
    if ((await file.sha256()) !== SHA256) throw file.changedError();
    await sendRest();
  }
}
