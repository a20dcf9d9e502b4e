import type { CallerView } from "../../../../core/api/replies/index.ts";
import { Cell } from "./cell.ts";
import type { Refusal } from "./refusal.ts";

const TOKEN = "dunlin-token";
/**
 * The browser counts its sign-outs, and a tab notes the count when it takes a token. Unlike a message,
 * the count also reaches a tab that was frozen or unloaded at the time.
 */
const SIGN_OUTS = "dunlin-sign-outs";

export const token: Cell<string | null> = new Cell<string | null>(null);

/** Absent until the API has said who we are, and again once it wants another token. */
export const caller: Cell<CallerView | undefined> = new Cell<CallerView | undefined>(undefined);

/** Why the API stopped taking this tab's requests. */
export const dismissal: Cell<Refusal | undefined> = new Cell<Refusal | undefined>(undefined);

/** Changes when the user signs out, so that what they left in memory can be dropped. */
export const signOuts: Cell<number> = new Cell(0);

/** Takes up the stored token, and follows what other tabs do with it. */
export function followSession(): void {
  readSession();
  addEventListener("storage", readSession);
  addEventListener("pageshow", readSession);
}

function readSession(): void {
  const count = localStorage.getItem(SIGN_OUTS) ?? "0";
  if ((sessionStorage.getItem(SIGN_OUTS) ?? count) !== count) {
    sessionStorage.clear();
    signOuts.set(Number(count));
    dismissal.set(undefined);
    token.set(null);
    caller.set(undefined);
  }
  // A tab that is in use does not become someone else because of a sign-in in another.
  if (token.value || caller.value) return;
  const stored = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
  if (stored) adopt(stored);
}

function adopt(text: string): void {
  sessionStorage.setItem(SIGN_OUTS, localStorage.getItem(SIGN_OUTS) ?? "0");
  dismissal.set(undefined);
  token.set(text);
}

export function signIn(text: string, { remembers }: { remembers: boolean }): void {
  (remembers ? localStorage : sessionStorage).setItem(TOKEN, text);
  adopt(text);
}

/** Signs out every tab of this browser, and drops their drafts. */
export function signOut(): void {
  localStorage.removeItem(TOKEN);
  localStorage.setItem(SIGN_OUTS, String(Number(localStorage.getItem(SIGN_OUTS)) + 1));
  readSession();
}

/** For when the API refuses the tab's token, or has begun to need one. Drafts and other tokens stay. */
export function askForToken(because: Refusal): void {
  if (!token.value && !caller.value) return;
  for (const storage of [sessionStorage, localStorage])
    if (storage.getItem(TOKEN) === token.value) storage.removeItem(TOKEN);
  dismissal.set(because);
  token.set(null);
  caller.set(undefined);
}

/** Where a job is if no namespace is named. Absent if that is the default one. */
export function defaultNamespace(): string | undefined {
  const own = caller.value?.Namespaces ?? [];
  return own.includes("default") ? undefined : own[0];
}

export function may(role: "submit" | "admin"): boolean {
  return caller.value?.Role === "admin" || caller.value?.Role === role;
}
