import type { CallerView } from "../../../../core/api/replies/index.ts";
import type { ApiError } from "./api-error.ts";
import { Cell } from "./cell.ts";

const TOKEN = "dunlin-token";
/**
 * The browser counts its sign-outs, and a tab notes the count when it takes a token. Unlike a message,
 * the count also reaches a tab that was frozen or unloaded at the time.
 */
const SIGN_OUTS = "dunlin-sign-outs";

export const token: Cell<string | null> = new Cell<string | null>(null);

/** Absent until the API has identified the caller, and again after it rejects the token. */
export const caller: Cell<CallerView | undefined> = new Cell<CallerView | undefined>(undefined);

/** The error with which the API rejected this tab's credentials. */
export const authError: Cell<ApiError | undefined> = new Cell<ApiError | undefined>(undefined);

/** Changes when the user signs out, so that what they left in memory can be dropped. */
export const signOuts: Cell<number> = new Cell(0);

/** Loads the stored token, and follows sign-ins and sign-outs in other tabs. */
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
    authError.set(undefined);
    token.set(null);
    caller.set(undefined);
  }
  // A sign-in in another tab must not change the identity of a tab that is in use.
  if (token.value || caller.value) return;
  const stored = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
  if (stored) adopt(stored);
}

function adopt(text: string): void {
  sessionStorage.setItem(SIGN_OUTS, localStorage.getItem(SIGN_OUTS) ?? "0");
  authError.set(undefined);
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

/** Returns to the sign-in form after the API rejects this tab. Drafts and other tokens are kept. */
export function askForToken(because: ApiError): void {
  if (!token.value && !caller.value) return;
  for (const storage of [sessionStorage, localStorage])
    if (storage.getItem(TOKEN) === token.value) storage.removeItem(TOKEN);
  authError.set(because);
  token.set(null);
  caller.set(undefined);
}

/** The namespace to use when none is named. Absent if that is `default`. */
export function defaultNamespace(): string | undefined {
  const own = caller.value?.Namespaces ?? [];
  return own.includes("default") ? undefined : own[0];
}

export function may(role: "submit" | "admin"): boolean {
  return caller.value?.Role === "admin" || caller.value?.Role === role;
}
