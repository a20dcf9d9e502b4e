import { RunError } from "../../core/base/failure.ts";
import { sha256OfFile } from "../../core/platform/files.ts";
import type { CachedFile } from "../cache/cached-file.ts";

/** `expected` is in hexadecimal or base64. @throws if the whole file has another SHA-256. */
export async function verifyChecksum(
  file: CachedFile,
  expected: string | undefined,
  subject: string,
  hint: string,
): Promise<void> {
  if (expected === undefined) return;
  const encoding = expected.endsWith("=") ? "base64" : "hex";
  file.sha256 ??= await sha256OfFile(file.path);
  const actual = Buffer.from(file.sha256, "hex");
  if (actual.equals(Buffer.from(expected, encoding))) return;
  // The cached copy may be the corrupt one.
  await file.remove();
  throw new RunError(
    "ChecksumMismatch",
    `${subject} has the SHA-256 checksum ${actual.toString(encoding)}, not ${expected}`,
    hint,
  );
}
