const KEY = "dunlin-scroll";
const ENTRIES_MAX = 50;
/** The scroll position is not restored on a page that takes longer than this to load. */
const RESTORE_MS_MAX = 30_000;

/** How far each entry of the tab's history was scrolled, by the ID in its state. */
const offsets = new Map<string, number>(JSON.parse(sessionStorage.getItem(KEY) ?? "[]"));
let entry: string | undefined;
let restoring = new AbortController();

/** Restores scrolling itself, because the browser would do so before the page's data has loaded. */
export function followScrolling(): void {
  history.scrollRestoration = "manual";
  enterEntry();
  addEventListener("popstate", enterEntry);
  addEventListener("pagehide", () => {
    noteOffset();
    sessionStorage.setItem(KEY, JSON.stringify([...offsets].slice(-ENTRIES_MAX)));
  });
}

/** Call this after the history moves to another entry, and before that entry's page is drawn. */
export function enterEntry(): void {
  noteOffset();
  restoring.abort();
  entry = history.state?.entry ?? String(Math.random());
  history.replaceState({ entry }, "");
  const offset = offsets.get(entry ?? "");
  if (offset !== undefined) restore(offset);
}

function noteOffset(): void {
  if (entry) offsets.set(entry, scrollY);
}

/** Scrolls again whenever the page's height changes, until the user takes over. */
function restore(offset: number): void {
  restoring = new AbortController();
  const observer = new ResizeObserver(() => scrollTo(0, offset));
  observer.observe(document.body);
  const timer = setTimeout(() => restoring.abort(), RESTORE_MS_MAX);
  const { signal } = restoring;
  signal.addEventListener("abort", () => {
    observer.disconnect();
    clearTimeout(timer);
  });
  for (const type of ["wheel", "pointerdown", "keydown"])
    addEventListener(type, () => restoring.abort(), { signal, passive: true });
}
