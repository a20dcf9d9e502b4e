import { refusalIn } from "./refusal.ts";
import { askForToken, token } from "./session.ts";

export interface Call extends Pick<RequestInit, "method" | "body" | "signal"> {
  query?: Record<string, string | number | boolean | null | undefined>;
  headers?: Record<string, string>;
}

/** @throws a `Refusal` unless the answer is good. */
export async function send(
  path: string,
  { query = {}, headers, ...init }: Call = {},
): Promise<Response> {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value ? [[name, String(value)]] : [],
  );
  const used = token.value;
  const response = await fetch(`/api/v1/orchestrator/${path}?${new URLSearchParams(given)}`, {
    ...init,
    cache: "no-store",
    headers: { ...(used && { Authorization: `Bearer ${used}` }), ...headers },
  });
  if (response.ok) return response;
  const refusal = await refusalIn(response);
  const isOwnToken = used === token.value && !headers?.Authorization;
  if (refusal.body.Code === "Unauthorized" && isOwnToken) askForToken(refusal);
  throw refusal;
}

export async function call<T>(path: string, options?: Call): Promise<T> {
  return (await send(path, options)).json();
}

/** The pieces of a streamed answer. */
export async function* textOf({ body }: Response): AsyncGenerator<string> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece = await reader?.read(); piece?.value !== undefined; piece = await reader?.read())
    yield piece.value;
}
