import type { Listing } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { integer, matching } from "../../../core/jobfile/schema/fields.ts";
import type { Parameter, RouteContext } from "./context.ts";
import { flagParameter, parameter } from "./parameters.ts";

const PAGE_SIZE = { default: 100, max: 1000 };

export interface Paging {
  limit: number;
  after: string | undefined;
  reverse: boolean;
}

const tokenSchema = matching(/^[\w-]{1,400}$/, "a page's token", "Pass NextToken unchanged.");

const LIMIT = parameter(
  "limit",
  integer(0, 2 ** 32),
  `The page size: ${PAGE_SIZE.default} by default, and at most ${PAGE_SIZE.max}`,
);
const NEXT_TOKEN = parameter("next_token", tokenSchema, "The previous page's NextToken");
const REVERSE = flagParameter("reverse", "Reverses the order");
export const PAGING: Parameter<unknown>[] = [LIMIT, NEXT_TOKEN, REVERSE];

/** The paging of a list that is returned in full unless the caller asks for pages. */
export function optionalPagingParams(c: RouteContext): Paging {
  const paging = pagingParams(c);
  return LIMIT.of(c) || paging.after ? paging : { ...paging, limit: Number.POSITIVE_INFINITY };
}

export function pagingParams(c: RouteContext): Paging {
  const limit = Math.min(LIMIT.of(c) || PAGE_SIZE.default, PAGE_SIZE.max);
  const token = NEXT_TOKEN.of(c);
  const after = token && Buffer.from(token, "base64url").toString("latin1");
  if (after !== undefined && !/^@[\x20-\x7e]*$/.test(after)) {
    throw invalid("next_token: is not a page's token", "Pass NextToken unchanged.");
  }
  return { limit, after: after?.slice(1), reverse: REVERSE.of(c) };
}

/** A token is never empty, even without a cursor, because an empty token marks the last page. */
export function pageToken(cursor: string | undefined): string {
  return Buffer.from(`@${cursor ?? ""}`).toString("base64url");
}

/** One page of a list that is already in memory and in order. */
export function pageOf<T>(
  items: readonly T[],
  { limit, after, reverse }: Paging,
): { items: T[]; token: string } {
  const start = Math.max(0, Number(after) || 0);
  const end = start + limit;
  return {
    items: (reverse ? items.toReversed() : items).slice(start, end),
    token: end < items.length ? pageToken(String(end)) : "",
  };
}

/** One page of a list that is sorted by key. Adding or removing items between pages shifts no others. */
export function pageByKey<T extends { key: string }>(
  items: readonly T[],
  { limit, after, reverse }: Paging,
): { items: T[]; token: string } {
  const rest = (reverse ? items.toReversed() : items).filter(
    ({ key }) => after === undefined || (reverse ? key < after : key > after),
  );
  const page = rest.slice(0, limit);
  return { items: page, token: rest.length > limit ? pageToken(page.at(-1)?.key) : "" };
}

export function listing<T>(c: RouteContext, all: readonly T[]): Listing<T> {
  const { items, token } = pageOf(all, pagingParams(c));
  return { Items: items, NextToken: token };
}
