import type { Listing } from "../../../../core/api/replies/index.ts";
import { readApiError } from "./api-error.ts";
import { askForToken, token } from "./session.ts";

const PAGE_SIZE_MAX = 1000;

export interface Call extends Pick<RequestInit, "method" | "body" | "signal"> {
  query?: Record<string, string | number | boolean | null | undefined>;
  headers?: Record<string, string>;
}

/** @throws an `ApiError` unless the response is successful. */
export async function send(
  path: string,
  { query = {}, headers, ...init }: Call = {},
): Promise<Response> {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value ? [[name, String(value)]] : [],
  );
  const used = token.value;
  const route = path.startsWith("/") ? path : `/api/v1/orchestrator/${path}`;
  const response = await fetch(`${route}?${new URLSearchParams(given)}`, {
    ...init,
    cache: "no-store",
    headers: { ...(used && { Authorization: `Bearer ${used}` }), ...headers },
  });
  if (response.ok) return response;
  const apiError = await readApiError(response);
  const isOwnToken = used === token.value && !headers?.Authorization;
  if (apiError.body.Code === "Unauthorized" && isOwnToken) askForToken(apiError);
  throw apiError;
}

export async function call<T>(path: string, options?: Call): Promise<T> {
  return (await send(path, options)).json();
}

/** Yields a streamed response as chunks of text. */
export async function* textOf({ body }: Response): AsyncGenerator<string> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader?.read(); piece?.value !== undefined; piece = await reader?.read())
    yield piece.value;
}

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
