import { Cell, useCell } from "./cell.ts";
import { enterEntry, followScrolling } from "./scroll.ts";

export const currentUrl: Cell<URL> = new Cell(new URL(location.href));

/** The API's warnings about the action that led to this page. */
export const arrivalWarnings: Cell<string[]> = new Cell<string[]>([]);

export function goTo(path: string, warnings: string[] = []): void {
  move(new URL(path, location.href), "push", warnings);
  scrollTo(0, 0);
}

/** With `push`, Back returns to the previous view. That suits paging, but not each keystroke of a search. */
type Move = "push" | "replace";

function move(url: URL, how: Move, warnings: string[] = []): void {
  if (how === "push" && url.href !== location.href) {
    history.pushState(null, "", url);
    enterEntry();
  } else history.replaceState(history.state, "", url);
  arrivalWarnings.set(warnings);
  currentUrl.set(url);
}

/** Filters are kept in the URL, so that any view can be linked to. */
export function useQuery(): [URLSearchParams, typeof setQuery] {
  return [useCell(currentUrl).searchParams, setQuery];
}

function setQuery(changes: Record<string, string>, how: Move = "replace"): void {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  move(url, how);
}

export function followLinks(): void {
  followScrolling();
  addEventListener("popstate", () => move(new URL(location.href), "replace"));
  addEventListener("click", (event) => {
    const path = (event.target as Element).closest("a")?.getAttribute("href");
    const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!isPlain || !path?.startsWith("/") || path.startsWith("/api/")) return;
    event.preventDefault();
    goTo(path);
  });
}

export const nodePath = (name: string): string => `/nodes/${encodeURIComponent(name)}`;
export const jobPath = (id: string): string => `/jobs/${encodeURIComponent(id)}`;
export const queuePath = (name: string): string => `/queues/${encodeURIComponent(name)}`;
