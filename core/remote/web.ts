import { unescape as decodePercents } from "node:querystring";
import { RunError } from "../model/failure.ts";
import type { Http, Reply, Request } from "./http.ts";

const REDIRECTS_MAX = 10;
const REDIRECT_STATUSES: ReadonlySet<number> = new Set([301, 302, 303, 307, 308]);

/** A URL as a message may show it: its query and its user often hold a secret. */
export function publicPartOf({ origin, pathname }: URL): string {
  return origin + pathname;
}

/** Sends a GET or a HEAD on through redirects. Each hop is vetted like the first. */
export async function follow(
  http: Pick<Http, "send">,
  request: Omit<Request, "body">,
): Promise<Reply> {
  let { url } = request;
  for (let hops = 0; hops <= REDIRECTS_MAX; hops++) {
    const headers = { "accept-encoding": "identity", ...loginFor(url), ...request.headers };
    const reply = await http.send({ ...request, url, headers });
    const { location } = reply.headers;
    if (!REDIRECT_STATUSES.has(reply.status) || location === undefined) return reply;
    reply.discard();
    const next = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
    if (!next || !/^https?:$/.test(next.protocol))
      throw badRedirect(request.url, "to something that is not an http or https URL");
    url = next;
  }
  throw badRedirect(request.url, `more than ${REDIRECTS_MAX} times`);
}

export function loginFor({ username, password }: URL): { authorization?: string } {
  if (!username && !password) return {};
  const login = Buffer.from(decodePercents(`${username}:${password}`));
  return { authorization: `Basic ${login.toString("base64")}` };
}

function badRedirect(url: URL, how: string): RunError {
  return new RunError("RequestRefused", `${publicPartOf(url)} redirects ${how}`, "Check the URL.");
}
