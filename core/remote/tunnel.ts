import { type ClientRequest, type IncomingMessage, request as plainRequest } from "node:http";
import { type RequestOptions, request as secureRequest } from "node:https";
import { isIP, type Socket } from "node:net";
import { unescape as decodePercents } from "node:querystring";
import { codeOf, messageOf } from "../base/errors.ts";
import { RunError } from "../base/failure.ts";
import { bareHost } from "../base/hosts.ts";
import { authorityOf, type Destination } from "../model/net/domains.ts";

const CONNECT_MS_MAX = 30_000;

/** A proxy's refusal is blamed on the node and not on the job, so another node may try. */
export class ProxyError extends RunError {
  constructor(proxy: URL, problem: string, hint: string, { isRetryable = false } = {}) {
    super(
      isRetryable ? "TransferFailed" : "NodeError",
      `The proxy at ${proxy.host} ${problem}`,
      hint,
    );
  }
}

export function basicLoginOf({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(decodePercents(`${username}:${password}`)).toString("base64")}`;
}

/** A request to the proxy itself, whose `path` names where it is to go. */
export function requestVia(proxy: URL, options: RequestOptions): ClientRequest {
  const [host, login] = [bareHost(proxy.hostname), basicLoginOf(proxy)];
  return (proxy.protocol === "https:" ? secureRequest : plainRequest)({
    ...options,
    host,
    port: proxy.port || undefined,
    servername: isIP(host) ? "" : host,
    headers: { ...options.headers, ...(login && { "proxy-authorization": login }) },
  });
}

/** Opens a CONNECT tunnel. @throws a {@link ProxyError}, or the signal's reason. */
export function openTunnel(
  proxy: URL,
  destination: Destination,
  options: RequestOptions = {},
): Promise<Socket> {
  const path = authorityOf(destination);
  const headers = { host: path };
  const request = requestVia(proxy, { ...options, method: "CONNECT", path, headers, agent: false });
  const timer = setTimeout(() => request.destroy(new Error("timed out")), CONNECT_MS_MAX).unref();
  return new Promise<Socket>((resolve, reject) => {
    request.on("connect", ({ statusCode = 0 }: IncomingMessage, socket: Socket, head: Buffer) => {
      socket.on("error", () => {});
      if (statusCode >= 300) {
        socket.destroy();
        return reject(proxyRefusal(proxy, statusCode, path));
      }
      if (head.length > 0) socket.unshift(head);
      resolve(socket.setNoDelay());
    });
    request.on("response", ({ statusCode = 0 }) => {
      reject(proxyRefusal(proxy, statusCode, path));
      request.destroy();
    });
    request.on("error", (error) =>
      reject(options.signal?.aborted ? options.signal.reason : unreachableProxy(proxy, error)),
    );
    request.end();
  }).finally(() => clearTimeout(timer));
}

export function unreachableProxy(proxy: URL, error: unknown): ProxyError {
  return new ProxyError(
    proxy,
    `can't be reached (${codeOf(error) ?? messageOf(error)})`,
    "Check its address in HTTPS_PROXY, HTTP_PROXY or --proxy, and the device's link.",
    { isRetryable: true },
  );
}

export function proxyRefusal(proxy: URL, status: number, target: string): ProxyError {
  if (status === 407 || status === 401)
    return new ProxyError(
      proxy,
      basicLoginOf(proxy) ? "refuses the user and password" : "wants a user and a password",
      "Give them like http://USER:PASSWORD@HOST:3128. Only Basic authentication is supported.",
    );
  if (status >= 500)
    return new ProxyError(
      proxy,
      `can't reach ${target} (${status})`,
      "Check that server. If the device can reach it directly, list it in NO_PROXY.",
      { isRetryable: true },
    );
  return new ProxyError(
    proxy,
    `does not let this device through to ${target} (${status})`,
    "Have the proxy allow that host and port. Many allow only 443, which an orchestrator serves with --https-port 443 --mqtt-port 443.",
  );
}
