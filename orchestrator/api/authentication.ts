import type { IncomingMessage } from "node:http";
import type { MiddlewareHandler } from "hono";
import { DunlinError } from "../../core/model/errors.ts";
import { isLoopback } from "../../core/model/hosts.ts";
import { quote } from "../../core/model/wording.ts";
import { type Caller, LOCAL } from "../access/caller.ts";
import { remoteAddressOf } from "../http/forwarding.ts";
import type { Env, RouteContext, Services } from "./context.ts";

/** A proxy on this machine passes on requests that come from elsewhere. */
const PROXY_HEADERS = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];

/** Bacalhau's CLI must have a token to send. This one counts as none. */
export const NO_TOKEN = "no-token";

export function authenticate(services: Services): MiddlewareHandler<Env> {
  return async (c, next) => {
    c.set("caller", await callerOf(c, services));
    await next();
  };
}

export async function callerOf(
  { env: { incoming } }: RouteContext,
  { apiTokens, trustsLoopback }: Services,
): Promise<Caller> {
  const { authorization } = incoming.headers;
  const token = authorization ? authorization.replace(/^Bearer +/i, "").trim() : NO_TOKEN;
  return token === NO_TOKEN ? localCaller(incoming, trustsLoopback) : apiTokens.callerWith(token);
}

/**
 * Being on this machine is a credential. A web page could borrow it from the user's browser, directly
 * (its Origin shows) or by DNS rebinding (its Host shows).
 */
export function localCaller(request: IncomingMessage, trustsLoopback: boolean): Caller {
  const { headers } = request;
  const isLocal =
    isLoopback(remoteAddressOf(request)) && !PROXY_HEADERS.some((name) => name in headers);
  if (!trustsLoopback || !isLocal) {
    throw new DunlinError(
      "Unauthorized",
      "This needs an API token",
      "Set DUNLIN_TOKEN, or send `Authorization: Bearer TOKEN`. An admin makes one with `dunlin token create`.",
    );
  }
  const { host = "", origin } = headers;
  if (!isLoopback(host.replace(/:\d+$/, ""))) {
    throw new DunlinError(
      "Forbidden",
      `The Host ${quote(host)} is not this machine's loopback`,
      "Use 127.0.0.1 or localhost, or send an API token.",
    );
  }
  if (origin !== undefined && origin.replace(/^https?:\/\//, "") !== host) {
    throw new DunlinError(
      "Forbidden",
      `Requests from the Origin ${quote(origin)} are refused`,
      "Call the API with curl or the dunlin command, not from a web page.",
    );
  }
  return LOCAL;
}
