import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../core/platform/ids.ts";
import { scratch } from "./environment.ts";
import { readingJob } from "./guests.ts";

/** A file of random bytes on disk. */
export function randomFile(size) {
  const [path, bytes] = [join(scratch(), "model.bin"), randomBytes(size)];
  writeFileSync(path, bytes);
  return { path, bytes, size, digest: sha256(bytes) };
}

/** A job that is sent with the file `model.bin`. A node checks the digest before it runs the job. */
export const modelJob = (job) => readingJob("inline", { File: "model.bin" }, ["echo ok"], job);

/** The bytes of files that have passed a tap. */
export const uploadedThrough = (tap) =>
  tap.seen
    .filter(({ method }) => method === "PATCH")
    .reduce((sum, { headers }) => sum + Number(headers["content-length"]), 0);

/** Has a tap call `act` instead of passing on the first piece from that offset, and then cut it. */
export function atOffset(tap, offset, act) {
  tap.fault = (request) => {
    if (!(Number(new URL(request.url, tap.url).searchParams.get("offset")) >= offset)) return false;
    tap.fault = undefined;
    Promise.resolve(act()).then(() => request.destroy());
    return true;
  };
}

/** Appends a custom section of that size, which changes nothing that the module does. */
export function padded(module, size) {
  const length = [0, 7, 14, 21, 28].map(
    (shift) => ((size >>> shift) & 127) | (shift < 28 ? 128 : 0),
  );
  return Buffer.concat([module, Buffer.from([0, ...length, 1, 120]), randomBytes(size - 2)]);
}
