import { Cell } from "../state/cell.ts";
import { signOuts } from "../state/session.ts";

const KEY = "dunlin-query";

const EMPTY = { Query: "", Tables: "", Merge: "", Selector: "", QueueTimeout: "", Namespace: "" };

/** The text of the form's fields. */
export type QueryDraft = typeof EMPTY;

/** The draft outlasts a reload of its tab, but not a sign-out. */
export const queryDraft: Cell<QueryDraft> = new Cell<QueryDraft>({
  ...EMPTY,
  ...JSON.parse(sessionStorage.getItem(KEY) ?? "{}"),
});
queryDraft.watch((draft) => {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(draft));
  } catch {
    // The draft is too large to store, and an older one must not come back after a reload.
    sessionStorage.removeItem(KEY);
  }
});
signOuts.watch(() => queryDraft.set(EMPTY));
