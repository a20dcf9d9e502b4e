import { isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import { bareHost } from "../../core/model/hosts.ts";
import { quote } from "../../core/model/wording.ts";
import type { Env } from "./context.ts";

function isLoopback(host: string): boolean {
  const name = bareHost(host.toLowerCase());
  return name === "localhost" || name === "::1" || (isIP(name) === 4 && name.startsWith("127."));
}

/** The address to bind. @throws if it is not on loopback. */
export function requireLoopback(host: string): string {
  if (isLoopback(host)) return bareHost(host.toLowerCase());
  throw invalid(
    `The API has no tokens, so it listens only on loopback, not on ${host}`,
    "Reach it from elsewhere through a tunnel: ssh -L 1234:127.0.0.1:1234 HOST",
  );
}

/**
 * The API has no tokens, so being on this machine is the only credential. A web page could borrow
 * it from the user's browser, directly (its Origin shows) or by DNS rebinding (its Host shows).
 */
export const loopbackGuard: MiddlewareHandler<Env> = (c, next) => {
  const { host = "", origin } = c.env.incoming.headers;
  if (!isLoopback(host.replace(/:\d+$/, ""))) {
    throw new DunlinError(
      "Forbidden",
      `The Host ${quote(host)} is not this machine's loopback`,
      "Use http://127.0.0.1 or http://localhost; from another machine, through an SSH tunnel.",
    );
  }
  if (origin !== undefined && origin !== `http://${host}`) {
    throw new DunlinError(
      "Forbidden",
      `Requests from the Origin ${quote(origin)} are refused`,
      "Call the API with curl or the dunlin command, not from a web page.",
    );
  }
  return next();
};
