import type { JobView, ValidationReply } from "../../../../core/api/replies/index.ts";
import { type Call, call } from "../state/api.ts";
import { type Draft, type JobVersion, qualifiedName } from "../state/draft.ts";
import { baseName } from "./file-slots.ts";
import { checkFiles } from "./files.ts";

/** The result of checking a draft that is a valid job. */
export interface Check extends ValidationReply {
  /** The attached files that the job does not name. */
  unused: File[];
  /** Set if the stored job is no longer the one that the draft was meant to replace. */
  conflict?: { base: JobVersion; latest: JobView };
}

export async function checkDraft(draft: Draft, signal: AbortSignal): Promise<Check> {
  await checkFiles(draft.files);
  // The check needs only the files' names.
  const placeholders = draft.files.map(({ name }) => new File([], name));
  const reply = await postJob<ValidationReply>("jobs/validate", draft.text, placeholders, {
    signal,
  });
  const named = (reply.Files ?? []).map(baseName);
  const [base, latest] = [draft.bases[qualifiedName(reply.Job)], reply.Replaces];
  const isOutdated = base && latest && (base.ID !== latest.ID || base.Version !== latest.Version);
  return {
    ...reply,
    unused: draft.files.filter(({ name }) => !named.includes(name)),
    conflict: isOutdated ? { base, latest } : undefined,
  };
}

export function postJob<T>(path: string, text: string, files: File[], more: Call): Promise<T> {
  const body = new FormData();
  body.append("job", new Blob([text]), "job");
  for (const file of files) body.append("file", file);
  return call(path, { method: "POST", body, ...more });
}
