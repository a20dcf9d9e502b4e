import { readdir, readFile, readlink } from "node:fs/promises";
import { isIPv4, type Socket } from "node:net";

/** These programs connect on behalf of containers that run in a virtual machine, or without root. */
const CONTAINER_RELAY = /^(com\.docker|vpnkit|gvproxy|qemu|slirp4netns|pasta|passt|rootlesskit)/;

const cache = new WeakMap<Socket, Promise<boolean>>();

/**
 * Whether the client of a loopback connection is a process outside any container. It is false where
 * that can't be shown: without Linux's /proc, and for another user's process unless this one is root.
 */
export function isOutsideContainers(socket: Socket): Promise<boolean> {
  const result = cache.get(socket) ?? findClient(socket).catch(() => false);
  cache.set(socket, result);
  return result;
}

async function findClient(socket: Socket): Promise<boolean> {
  const inode = await clientInodeOf(socket);
  if (inode === undefined) return false;
  const ownNamespace = await readlink("/proc/self/ns/pid");
  const pids = (await readdir("/proc")).map(Number).filter(Number.isInteger);
  // The client is usually among the newest processes.
  for (const pid of pids.sort((a, b) => b - a)) {
    if ((await linkAt(`/proc/${pid}/ns/pid`)) !== ownNamespace) continue;
    const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
    const targets = await Promise.all(descriptors.map((fd) => linkAt(`/proc/${pid}/fd/${fd}`)));
    if (targets.includes(`socket:[${inode}]`))
      return !CONTAINER_RELAY.test(await readFile(`/proc/${pid}/comm`, "utf8"));
  }
  return false;
}

function linkAt(path: string): Promise<string | undefined> {
  return readlink(path).catch(() => undefined);
}

async function clientInodeOf(socket: Socket): Promise<string | undefined> {
  const clients = procAddressesOf(socket.remoteAddress, socket.remotePort);
  const servers = procAddressesOf(socket.localAddress, socket.localPort);
  for (const table of ["tcp", "tcp6"]) {
    const rows = (await readFile(`/proc/net/${table}`, "latin1")).split("\n");
    for (const row of rows.filter((each) => clients.some((client) => each.includes(client)))) {
      const [, local = "", remote = "", ...rest] = row.trim().split(/\s+/);
      const inode = rest[6];
      if (clients.includes(local) && servers.includes(remote) && inode !== "0") return inode;
    }
  }
  return undefined;
}

/** A loopback address and a port as /proc/net/tcp and tcp6 print them, on a little-endian machine. */
function procAddressesOf(address = "", port = 0): string[] {
  const hexPort = port.toString(16).toUpperCase().padStart(4, "0");
  if (address === "::1") return [`${"0".repeat(24)}01000000:${hexPort}`];
  const plain = address.replace(/^::ffff:/i, "");
  if (!isIPv4(plain)) return [];
  const hex = Buffer.from(plain.split(".").map(Number).reverse()).toString("hex").toUpperCase();
  return [`${hex}:${hexPort}`, `${"0".repeat(16)}FFFF0000${hex}:${hexPort}`];
}
