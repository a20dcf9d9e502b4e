import { isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { DunlinError } from "../../core/model/errors.ts";
import { quote } from "../../core/model/wording.ts";
import type { Env } from "./context.ts";

export function isLoopback(host: string): boolean {
  const name = host.toLowerCase().replace(/^\[(.*)\]$/, "$1");
  return name === "localhost" || name === "::1" || (isIP(name) === 4 && name.startsWith("127."));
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
