import type { IncomingMessage } from "node:http";
import type { MiddlewareHandler } from "hono";
import { DunlinError } from "../../core/base/errors.ts";
import { isLoopback } from "../../core/base/hosts.ts";
import { quote } from "../../core/base/messages.ts";
import { type Caller, LOCAL } from "../access/caller.ts";
import type { NetworkedNodes } from "../access/networked-nodes.ts";
import { forwardedOf, remoteAddressOf } from "../http/forwarding.ts";
import { limitsOf } from "../http/port-budget.ts";
import { isOutsideContainers } from "../http/socket-owner.ts";
import type { Env, RouteContext, Services } from "./framework/context.ts";

/** These headers show that a local proxy forwarded the request from another machine. */
const PROXY_HEADERS = ["forwarded", "via", "x-forwarded-for", "x-real-ip"];

/** Bacalhau's CLI always sends a token. This placeholder is treated as no token. */
export const NO_TOKEN = "no-token";

export function authenticate(services: Services): MiddlewareHandler<Env> {
  return async (c, next) => {
    c.set("caller", await callerOf(c, services));
    limitsOf(c.env.incoming).markAuthenticated();
    await next();
  };
}

/** A signed result link authenticates as the caller that it was issued to. */
export function authenticateLink({ links, apiTokens }: Services): MiddlewareHandler<Env> {
  return async (c, next) => {
    const tokenId = links.verify(c.req.url);
    if (tokenId !== undefined) c.set("caller", await apiTokens.callerWithId(tokenId));
    limitsOf(c.env.incoming).markAuthenticated();
    await next();
  };
}

/**
 * Ends a request when its token is revoked or expires. A request with no response yet gets 401. A response
 * in progress has its socket destroyed, so that the client can't mistake it for complete.
 */
export function whileTokenLasts<T>(
  c: RouteContext,
  { apiTokens, clock }: Services,
  answer: () => Promise<T>,
): Promise<T> {
  const { incoming, outgoing } = c.env;
  // A route that is open to anyone has no caller.
  const token = c.var.caller?.token;
  if (!token || outgoing.destroyed) return answer();
  const { refusal } = limitsOf(incoming);
  return new Promise((resolve, reject) => {
    let isAnswered = false;
    const cancel = apiTokens.watch(token, clock, (error) => {
      refusal.abort(error);
      if (isAnswered) incoming.socket.destroy();
      else reject(error);
    });
    outgoing.once("close", cancel);
    if (refusal.signal.aborted) return;
    answer().then((response) => {
      isAnswered = true;
      resolve(response);
    }, reject);
  });
}

async function callerOf({ env: { incoming } }: RouteContext, services: Services): Promise<Caller> {
  const { authorization } = incoming.headers;
  const token = authorization ? authorization.replace(/^Bearer +/i, "").trim() : NO_TOKEN;
  return token === NO_TOKEN
    ? localCaller(incoming, services)
    : services.apiTokens.callerWith(token);
}

/**
 * Authenticates a request by its loopback address. A web page could make the user's browser send such a
 * request, so this checks Origin (a direct request) and Host (DNS rebinding).
 */
export async function localCaller(
  request: IncomingMessage,
  { trustsLoopback, networkedNodes }: Services,
): Promise<Caller> {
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
  if (await mayBeFromContainer(request, networkedNodes)) {
    throw new DunlinError(
      "Unauthorized",
      "This needs an API token, because jobs' containers may use this machine's network",
      "On Linux the orchestrator's own user needs none, and makes one with `dunlin token create`. Otherwise start the orchestrator with --api-auth all, which writes one to first-token.",
    );
  }
  return LOCAL;
}

/** A container on the host's network has the same loopback as the machine's users. */
async function mayBeFromContainer(
  request: IncomingMessage,
  nodes: NetworkedNodes,
): Promise<boolean> {
  const forwarded = forwardedOf(request);
  // The leader does not know which machine a standby is on.
  if (forwarded) return nodes.exist && !forwarded.isOutsideContainers;
  return nodes.includeThisMachine && !(await isOutsideContainers(request.socket));
}
