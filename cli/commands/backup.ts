import { createReadStream, createWriteStream, type ReadStream } from "node:fs";
import { open, rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import type { RestoreReply } from "../../core/api/replies/index.ts";
import { codeOf, DunlinError, invalid, messageOf } from "../../core/base/errors.ts";
import { formatBytes } from "../../core/base/units.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import { sizeOf, syncPath } from "../../core/platform/files.ts";
import type { DunlinClient } from "../client/client.ts";
import { readError } from "../input/user-files.ts";
import { orchestratorDirectoryOf } from "../settings/data-directory.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
import { formatTime, printWarnings } from "../terminal/print.ts";
import { Progress, showUpload } from "../terminal/progress.ts";
import { clientFor } from "./connect.ts";

const RESTART_POLL = { tries: 240, eachMs: 250 };
const UPLOAD_SHOWN_EACH_MS = 100;

/** The file is replaced atomically, so a failure never destroys an earlier backup. */
export async function backUp(file: string, flags: ClientFlags): Promise<void> {
  if ((await stat(file).catch(() => undefined))?.isDirectory())
    throw invalid(`${file} is a directory`, "Name the file to write, like fleet.tar.gz.");
  const archive = await clientFor(flags).backup();
  const partial = `${file}.${process.pid}.partial`;
  const progress = new Progress(1);
  try {
    await pipeline(
      progress.count(archive),
      createWriteStream(partial, { flags: "wx", mode: 0o600 }),
    ).finally(() => progress.close());
    await checkGzip(partial);
    await syncPath(partial);
    await rename(partial, file);
    await syncPath(dirname(file));
  } catch (error) {
    await rm(partial, { force: true });
    const isCut = codeOf(error) === "ECONNRESET";
    throw new DunlinError(
      "ServiceUnavailable",
      `No backup was written: ${isCut ? "the orchestrator closed the connection" : messageOf(error)}`,
      isCut
        ? "Its log says why. It may be unable to read its store or its blobs."
        : "Check the path, the free space and the orchestrator's log.",
    );
  }
  printOutput(
    flags,
    { File: file },
    `Wrote ${file} (${formatBytes((await sizeOf(file)) ?? 0)}). It holds the fleet's keys, so keep it secret.`,
  );
}

export async function restore(
  file: string,
  { dataDir, ...flags }: ClientFlags & { dataDir?: string },
): Promise<void> {
  const archive = await openBackup(file);
  const { MadeAt, Warnings } =
    dataDir === undefined
      ? await restoreLive(clientFor(flags), archive, (await sizeOf(file)) ?? 0)
      : await restoreStopped(dataDir, archive);
  printOutput(
    flags,
    { MadeAt, Warnings },
    `Restored the backup of ${formatTime(MadeAt)}. What it replaced is in orchestrator/before-restore.`,
  );
  printWarnings(Warnings);
}

/** A stream that fails on the server may still end without an error here. */
async function checkGzip(path: string): Promise<void> {
  await pipeline(createReadStream(path), createGunzip().resume());
}

async function openBackup(file: string): Promise<ReadStream> {
  try {
    const handle = await open(file);
    if ((await handle.stat()).isDirectory()) throw new Error("it is a directory");
    return handle.createReadStream();
  } catch (error) {
    throw readError(file, error, "Give a file that `dunlin backup` wrote.");
  }
}

async function restoreLive(
  client: DunlinClient,
  archive: ReadStream,
  totalBytes: number,
): Promise<RestoreReply> {
  const progressTimer = setInterval(
    () => showUpload(archive.bytesRead, totalBytes),
    UPLOAD_SHOWN_EACH_MS,
  );
  const reply = await client.restore(archive).finally(() => clearInterval(progressTimer));
  for (let tries = 0; tries < RESTART_POLL.tries; tries++) {
    await sleep(systemClock, RESTART_POLL.eachMs);
    if (await client.isAlive()) return reply;
  }
  throw new DunlinError(
    "ServiceUnavailable",
    "The orchestrator took the backup, but has not come up with it",
    "See its log.",
  );
}

async function restoreStopped(dataDir: string, archive: Readable): Promise<RestoreReply> {
  const { restoreInto } = await import("../../orchestrator/backup/restore.ts");
  const { madeAtMs, warnings } = await restoreInto(
    orchestratorDirectoryOf({ dataDir }),
    archive,
    "local",
  );
  return { MadeAt: new Date(madeAtMs).toISOString(), Warnings: warnings };
}
