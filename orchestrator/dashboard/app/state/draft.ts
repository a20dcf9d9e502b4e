import type { JobSpec } from "../../../../core/model/job-spec.ts";
import { Cell } from "./cell.ts";
import { signOuts } from "./session.ts";

const KEY = "dunlin-drafts";

/** A version of a stored job. Version 0, which has no ID, means that the name was unused. */
export interface JobVersion {
  ID?: string;
  Version: number;
}

export interface Draft {
  text: string;
  /** The attached files, which survive navigation but not a reload. */
  files: File[];
  /** Whether the text holds work that exists nowhere else. */
  isTyped: boolean;
  /** The version that the draft is meant to replace, by {@link qualifiedName}. */
  bases: Record<string, JobVersion>;
  /** Changes with each edit. It is the idempotency key, so a retry does not create a second job. */
  revision: string;
}

type NamedJob = Pick<JobSpec, "Namespace" | "Name">;

interface Drafts {
  current?: Draft;
  /** The drafts that were replaced in the editor, the latest first. */
  earlier: Draft[];
}

export const drafts: Cell<Drafts> = new Cell<Drafts>(
  JSON.parse(sessionStorage.getItem(KEY) ?? "null") ?? { earlier: [] },
);
drafts.watch((value) => {
  const withoutFiles = (key: string, field: unknown): unknown => (key === "files" ? [] : field);
  try {
    sessionStorage.setItem(KEY, JSON.stringify(value, withoutFiles));
  } catch {
    // The drafts are too large to store, and an older copy must not come back after a reload.
    sessionStorage.removeItem(KEY);
  }
});
signOuts.watch(() => drafts.set({ earlier: [] }));

export function qualifiedName({ Namespace, Name }: NamedJob): string {
  return `${Namespace}/${Name ?? ""}`;
}

export function newDraft(text: string): Draft {
  return revised({ text, files: [], isTyped: false, bases: {}, revision: "" }, {});
}

export function revised(draft: Draft, changes: Partial<Draft>): Draft {
  return { ...draft, ...changes, revision: crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

/** Marks the draft as the replacement for this version of the job. */
export function basedOn(draft: Draft, job: NamedJob, { ID, Version }: JobVersion): Draft {
  return revised(draft, { bases: { ...draft.bases, [qualifiedName(job)]: { ID, Version } } });
}

/** Stores a change to the current draft. */
export function saveDraft(current: Draft): void {
  drafts.set({ ...drafts.value, current });
}

/** Opens another draft. The current draft is kept if it has typed text or files that would be lost. */
export function openDraft(next: Draft): void {
  const { current, earlier } = drafts.value;
  const isKept =
    current &&
    ((current.isTyped && current.text.trim() !== "" && current.text !== next.text) ||
      current.files.some((file) => !next.files.some(({ name }) => name === file.name)));
  drafts.set({
    current: next,
    earlier: [...(isKept ? [current] : []), ...earlier.filter((each) => each !== next)],
  });
}

/** Does nothing if the draft has changed since. */
export function discardDraft(draft: Draft): void {
  const { current, earlier } = drafts.value;
  drafts.set({
    current: current === draft ? undefined : current,
    earlier: earlier.filter((each) => each !== draft),
  });
}
