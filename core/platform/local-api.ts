import { once } from "node:events";
import { readFile, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { codeOf } from "../base/errors.ts";
import { isLoopback } from "../base/hosts.ts";
import { canonicalHost } from "../model/net/domains.ts";
import type { Closable } from "./cleanup.ts";

/**
 * An API that takes local calls without a token announces its port on a Unix socket. Every agent on
 * the machine, in any fleet, checks for that socket before it connects a job to loopback.
 */

/** The API treats a request with this header as remote, so the request needs a token. */
export const ON_BEHALF_OF_A_JOB = { via: "1.1 dunlin" };

/** A connection to a wildcard address arrives on loopback too. */
export function leadsToLoopback(address: string): boolean {
  const plain = canonicalHost(address.replace(/%.*/, "")) ?? address;
  return isLoopback(plain) || plain === "0.0.0.0" || plain === "::";
}

/** The announcement lasts until it is closed or the process ends. @throws if it already exists. */
export async function announceLocalApi(host: string, port: number): Promise<Closable> {
  const path = pathOf(host, port);
  // A process that was killed leaves its file behind.
  if (path.startsWith("/") && !(await hasListener(path))) await rm(path, { force: true });
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(path), "listening");
  return { close: () => void server.on("error", () => {}).close() };
}

/** Whether an API that needs no token may be listening at this address. */
export async function isLocalApi(address: string, port: number): Promise<boolean> {
  if (!leadsToLoopback(address)) return false;
  const paths = new Set([pathOf(address, port), pathOf("localhost", port)]);
  for (const path of paths) if ((await hasListener(path)) || (await isListed(path))) return true;
  return false;
}

/** Node 20 pads an abstract socket's name and other runtimes don't, so they can't dial each other's. */
async function isListed(path: string): Promise<boolean> {
  if (!path.startsWith("\0")) return false;
  const table = await readFile("/proc/self/net/unix", "latin1").catch(() => "");
  return ["@", "\n"].some((end) => table.includes(` @${path.slice(1)}${end}`));
}

/** Any error but a refusal or a missing socket counts as a listener, which errs on the safe side. */
function hasListener(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy();
      resolve(true);
    }).on("error", (error) => resolve(!["ECONNREFUSED", "ENOENT"].includes(codeOf(error) ?? "")));
  });
}

function pathOf(host: string, port: number): string {
  const isOtherLoopback = host.startsWith("127.") && host !== "127.0.0.1";
  const name = `dunlin-api-${isOtherLoopback ? host : "localhost"}-${port}`;
  // An abstract socket belongs to a network namespace, as loopback does.
  if (process.platform === "linux") return `\0${name}`;
  return process.platform === "win32" ? `\\\\.\\pipe\\${name}` : `/tmp/${name}.sock`;
}
