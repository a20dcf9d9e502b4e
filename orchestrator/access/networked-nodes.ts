import { hostname, networkInterfaces } from "node:os";
import type { Node } from "../../core/model/node.ts";
import type { Writer } from "../state/writer.ts";

/**
 * The machines on which a job's container may use the host's network, and so reach loopback unfiltered.
 * A machine stays listed until a restart, because a container may outlive its node's membership.
 */
export class NetworkedNodes {
  /** Host names and addresses. An agent of the first release reports only its address. */
  readonly #machines = new Set<string>();

  constructor(writer: Writer) {
    for (const node of writer.state.nodes()) this.#add(node);
    writer.onCommit(({ plans, isReload }) => {
      for (const node of isReload ? writer.state.nodes() : plans.flatMap(({ nodes }) => nodes))
        this.#add(node);
    });
  }

  get exist(): boolean {
    return this.#machines.size > 0;
  }

  get includeThisMachine(): boolean {
    if (!this.exist) return false;
    const addresses = Object.values(networkInterfaces()).flatMap((all = []) =>
      all.map(({ address }) => address),
    );
    return [hostname(), "localhost", ...addresses].some((name) => this.#machines.has(name));
  }

  #add({ info }: Node): void {
    if (info.network !== "all" || !info.engines.includes("docker")) return;
    for (const name of [info.hostname, info.address]) if (name) this.#machines.add(name);
  }
}
