import { Cell, useCell } from "./cell.ts";

export const place: Cell<URL> = new Cell(new URL(location.href));

export function goTo(path: string): void {
  history.pushState(null, "", path);
  place.set(new URL(location.href));
  scrollTo(0, 0);
}

/** Filters live in the address, so that any view can be linked to. */
export function useQuery(): [URLSearchParams, (changes: Record<string, string>) => void] {
  const change = (changes: Record<string, string>): void => {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") url.searchParams.delete(name);
      else url.searchParams.set(name, value);
    }
    history.replaceState(null, "", url);
    place.set(url);
  };
  return [useCell(place).searchParams, change];
}

export function followLinks(): void {
  addEventListener("popstate", () => place.set(new URL(location.href)));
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
