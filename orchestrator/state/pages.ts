import type { Entry, Store } from "../../core/platform/store.ts";

const PAGE_SIZE = 500;

/** Every entry under a prefix, in order, with only one page in memory at a time. */
export async function* entriesUnder<T>(store: Store, prefix: string): AsyncGenerator<Entry<T>> {
  for (let after: string | undefined; ; ) {
    const page = await store.list<T>({ prefix, after, limit: PAGE_SIZE });
    yield* page;
    if (page.length < PAGE_SIZE) return;
    after = page.at(-1)?.key;
  }
}
