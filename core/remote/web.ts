import { RunError } from "../base/failure.ts";
import type { Http, Reply, Request } from "./http.ts";
import { basicLoginOf } from "./tunnel.ts";

const REDIRECTS_MAX = 10;
const REDIRECT_STATUSES: ReadonlySet<number> = new Set([301, 302, 303, 307, 308]);

/** A URL as a message may show it: its query and its user often hold a secret. */
export function publicPartOf({ origin, pathname }: URL): string {
  return origin + pathname;
}

/** Sends a request and follows redirects. Each hop is vetted like the first. */
export async function follow(http: Pick<Http, "send">, first: Request): Promise<Reply> {
  let request = first;
  for (let hops = 0; hops <= REDIRECTS_MAX; hops++) {
    const { url } = request;
    const headers = { "accept-encoding": "identity", ...loginFor(url), ...request.headers };
    const reply = await http.send({ ...request, headers });
    const { location } = reply.headers;
    if (!REDIRECT_STATUSES.has(reply.status) || location === undefined) return reply;
    reply.discard();
    const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    if (!next || !/^https?:$/.test(next.protocol))
      throw badRedirect(first.url, "to something that is not an http or https URL");
    request = redirected(request, reply.status, next);
  }
  throw badRedirect(first.url, `more than ${REDIRECTS_MAX} times`);
}

function redirected(request: Request, status: number, url: URL): Request {
  const isForOrigin = (name: string): boolean => /^(authorization|cookie)$/i.test(name);
  const headers = Object.entries(request.headers ?? {}).filter(
    ([name]) => url.origin === request.url.origin || !isForOrigin(name),
  );
  const becomesGet = status < 307 && request.method !== "HEAD";
  return {
    ...request,
    url,
    headers: Object.fromEntries(headers),
    ...(becomesGet && { method: "GET", body: undefined }),
  };
}

export function loginFor(url: URL): { authorization?: string } {
  const authorization = basicLoginOf(url);
  return authorization ? { authorization } : {};
}

function badRedirect(url: URL, how: string): RunError {
  return new RunError("RequestRefused", `${publicPartOf(url)} redirects ${how}`, "Check the URL.");
}
