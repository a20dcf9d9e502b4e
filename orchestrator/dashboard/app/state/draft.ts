import { Cell } from "./cell.ts";
import { token } from "./session.ts";

const KEY = "dunlin-draft";

/** The files that go with the draft. They outlast a look at another page, but not a reload. */
export const draftFiles: Cell<File[]> = new Cell<File[]>([]);
token.watch(() => draftFiles.set([]));

/** The job in the editor outlasts a look at another page. */
export function savedDraft(): string | null {
  return sessionStorage.getItem(KEY);
}

export function saveDraft(text: string): void {
  try {
    sessionStorage.setItem(KEY, text);
  } catch {
    // Too large to keep. It is still in the editor.
    sessionStorage.removeItem(KEY);
  }
}

export function discardDraft(): void {
  sessionStorage.removeItem(KEY);
  draftFiles.set([]);
}
