import type { Entry, Store } from "../../core/platform/store.ts";

/** The entries under a prefix, in order, with only one page in memory at a time. */
export async function* pagesUnder<T>(
  store: Store,
  prefix: string,
  limit = 500,
): AsyncGenerator<Entry<T>[]> {
  for (let after: string | undefined; ; ) {
    const page = await store.list<T>({ prefix, after, limit });
    yield page;
    if (page.length < limit) return;
    after = page.at(-1)?.key;
  }
}

export async function* entriesUnder<T>(store: Store, prefix: string): AsyncGenerator<Entry<T>> {
  for await (const page of pagesUnder<T>(store, prefix)) yield* page;
}

export async function valuesUnder<T>(store: Store, prefix: string): Promise<T[]> {
  return (await store.list<T>({ prefix })).map(({ value }) => value);
}

export async function hasAnyUnder(store: Store, prefix: string): Promise<boolean> {
  return (await store.list({ prefix, limit: 1 })).length > 0;
}
