import { createServer } from "node:net";
import { RunError } from "../../core/base/failure.ts";
import type { Refusal } from "../../core/model/execution.ts";
import { authorityOf } from "../../core/model/net/domains.ts";
import { type Endpoint, FREE_PORTS, type Port } from "../../core/model/net/network.ts";
import { ownAddresses } from "../fingerprint/addresses.ts";

const TRIES_MAX = 100;
const ADDRESSES_SHOWN_MAX = 8;

export type OpenPort = Port & { Static: number };

/** The ports that are reserved for tasks, including those that a task is not yet listening on. */
export class PortPool {
  /** The address that each port is for. */
  readonly #held = new Map<number, Port["HostNetwork"]>();

  async whyNot(ports: readonly Port[] = []): Promise<Refusal | undefined> {
    for (const { Static, HostNetwork } of ports) {
      if (HostNetwork && !(await canListen(0, HostNetwork)))
        return { reason: `has no address ${HostNetwork}`, temporary: true };
      if (Static && !(await this.#isFree(Static, HostNetwork)))
        return { reason: `has port ${Static} in use`, temporary: true };
    }
    return undefined;
  }

  /** Gives each port a number, and reserves the numbers until `release`. */
  async open(ports: readonly Port[] = []): Promise<OpenPort[]> {
    const opened: OpenPort[] = [];
    try {
      for (const port of ports) opened.push({ ...port, Static: await this.#take(port) });
      return opened;
    } catch (error) {
      this.release(opened);
      throw error;
    }
  }

  /** Where the device itself reaches the task that has this port, if one has. */
  hostOf(port: number): string | undefined {
    return this.#held.has(port) ? (this.#held.get(port) ?? "127.0.0.1") : undefined;
  }

  hold(ports: readonly OpenPort[]): void {
    for (const { Static, HostNetwork } of ports) this.#held.set(Static, HostNetwork);
  }

  release(ports: readonly OpenPort[]): void {
    for (const { Static } of ports) this.#held.delete(Static);
  }

  async #take({ Name, Static, HostNetwork }: Port): Promise<number> {
    for (let tries = 0; tries < (Static ? 1 : TRIES_MAX); tries++) {
      const number = Static ?? FREE_PORTS.first + Math.floor(Math.random() * FREE_PORTS.count);
      if (!(await this.#isFree(number, HostNetwork)) || this.#held.has(number)) continue;
      this.#held.set(number, HostNetwork);
      return number;
    }
    throw portInUse(Static ?? Name);
  }

  async #isFree(port: number, host: string | undefined): Promise<boolean> {
    return !this.#held.has(port) && (await canListen(port, host));
  }
}

export function portInUse(port: number | string): RunError {
  const message = `The port ${port} is in use on the node`;
  return new RunError("PortInUse", message, "Stop what listens there, or leave Static out.");
}

function canListen(port: number, host = "0.0.0.0"): Promise<boolean> {
  const server = createServer();
  return new Promise((resolve) => {
    server
      .on("error", () => resolve(false))
      .listen(port, host, () => server.close(() => resolve(true)));
  });
}

/** The environment variables that give a task its ports, under both prefixes. */
export function portVariables(ports: readonly OpenPort[]): Record<string, string> {
  return Object.fromEntries(
    ["DUNLIN", "BACALHAU"].flatMap((prefix) =>
      ports.flatMap(({ Name, Static, Target = Static }) => [
        [`${prefix}_HOST_PORT_${Name}`, String(Static)],
        [`${prefix}_PORT_${Name}`, String(Target)],
      ]),
    ),
  );
}

export function endpointsOf(ports: readonly OpenPort[]): Endpoint[] {
  const own = ownAddresses().slice(0, ADDRESSES_SHOWN_MAX);
  return ports.map(({ Name, Static: port, HostNetwork }) => {
    const hosts = HostNetwork ? [HostNetwork] : own.length > 0 ? own : ["127.0.0.1"];
    return { name: Name, addresses: hosts.map((host) => authorityOf({ host, port })) };
  });
}
