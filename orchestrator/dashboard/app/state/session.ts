import type { CallerView } from "../../../api/replies/index.ts";
import { Cell } from "./cell.ts";
import type { Refusal } from "./refusal.ts";

const KEY = "dunlin-token";

export const token: Cell<string | null> = new Cell(
  sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
);

/** Absent until the API has said who we are, and again once it turns the token down. */
export const caller: Cell<CallerView | undefined> = new Cell<CallerView | undefined>(undefined);

/** Why the API turned down the token that was in use. */
export const dismissal: Cell<Refusal | undefined> = new Cell<Refusal | undefined>(undefined);

export function signIn(text: string, { remembers }: { remembers: boolean }): void {
  (remembers ? localStorage : sessionStorage).setItem(KEY, text);
  token.set(text);
}

export function signOut(because?: Refusal): void {
  dismissal.set(because);
  sessionStorage.clear();
  localStorage.removeItem(KEY);
  token.set(null);
  caller.set(undefined);
}

/** Where a job is if no namespace is named. Absent if that is the default one. */
export function homeNamespace(): string | undefined {
  const own = caller.value?.Namespaces ?? [];
  return own.includes("default") ? undefined : own[0];
}

export function may(role: "submit" | "admin"): boolean {
  return caller.value?.Role === "admin" || caller.value?.Role === role;
}
