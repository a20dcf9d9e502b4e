import type { Listing } from "../../../../core/api/replies/index.ts";
import { type Call, call } from "./api.ts";

const PAGE_SIZE_MAX = 1000;

/** Loads every page of a list, for a view that would be wrong with only part of it. */
export async function allPages<T extends Listing<unknown>>(
  path: string,
  { query, signal }: Call,
): Promise<T> {
  const pageAfter = (next_token: string): Promise<T> =>
    call(path, { signal, query: { ...query, limit: PAGE_SIZE_MAX, next_token } });
  const all = await pageAfter("");
  while (all.NextToken) {
    const { Items, NextToken } = await pageAfter(all.NextToken);
    all.Items.push(...Items);
    all.NextToken = NextToken;
  }
  return all;
}
