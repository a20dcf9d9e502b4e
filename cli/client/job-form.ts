import { KiB } from "../../core/base/units.ts";
import {
  checkUploadSize,
  DIGESTS_FIELD,
  type FileDigest,
  SMALL_FILES_BYTES_MAX,
} from "../../core/model/uploads.ts";
import { encodeForm, type FormPart } from "./form.ts";
import type { JobSource, Uploads } from "./inputs.ts";
import { LocalFile } from "./local-file.ts";

/** A file up to this size always goes with its job, since a request of its own would cost more. */
const TINY_FILE_BYTES_MAX = 64 * KiB;

const FILE_FIELD = "dunlin:file";

/** The files that a form names by their digests, in place of their bytes. */
export type Digests = Map<LocalFile, FileDigest>;

export async function withOpenFiles<T>(
  uploads: Uploads,
  work: (files: LocalFile[]) => Promise<T>,
): Promise<T> {
  const files: LocalFile[] = [];
  try {
    for (const [name, upload] of uploads) files.push(await LocalFile.open(name, upload));
    return await work(files);
  } finally {
    for (const file of files) await file.close();
  }
}

/** Chooses the files to upload before the form. There are none if all are small together. */
export async function digestsOfLarge(files: LocalFile[]): Promise<Digests> {
  const digests: Digests = new Map();
  if (bytesOf(files) <= SMALL_FILES_BYTES_MAX) return digests;
  for (const file of files)
    if (file.size > TINY_FILE_BYTES_MAX)
      digests.set(file, { SHA256: await file.sha256(), Size: file.size });
  return digests;
}

export async function formOf(
  job: JobSource,
  files: LocalFile[],
  digests: Digests,
): Promise<ReturnType<typeof encodeForm>> {
  const source = typeof job === "string" || job instanceof Uint8Array ? job : JSON.stringify(job);
  const parts: FormPart[] = [{ field: "job", fileName: "job", content: source }];
  for (const file of files.filter((each) => !digests.has(each))) {
    // A batch takes every field named `job` or `jobs` for more jobs.
    const [field, fileName] = /^jobs?$/i.test(file.name)
      ? [FILE_FIELD, file.name]
      : [file.name, "upload"];
    parts.push({ field, fileName, content: await file.read(0, file.size) });
  }
  if (digests.size > 0) {
    const byName = Object.fromEntries([...digests].map(([{ name }, digest]) => [name, digest]));
    parts.push({ field: DIGESTS_FIELD, content: JSON.stringify(byName) });
  }
  const { headers, body } = encodeForm(parts);
  checkUploadSize("What the job names", body.length);
  return { headers, body };
}

export function bytesOf(files: LocalFile[]): number {
  return files.reduce((sum, { size }) => sum + size, 0);
}
