import { canonicalHost } from "../../../../core/model/net/domains.ts";
import { Pipe } from "../to-host/pipe.ts";
import { type IpAddress, ipAddressOf } from "./addresses.ts";
import { NOW, Pollable } from "./poll.ts";
import { Resource } from "./resource.ts";
import { attempt } from "./socket.ts";

export class ResolveAddressStream extends Resource {
  readonly #pipe: Pipe;
  #addresses: string[] | undefined;

  constructor(name: string) {
    super();
    if (canonicalHost(name) === undefined) throw "invalid-argument";
    this.#pipe = attempt(() => Pipe.open({ kind: "lookup", name }));
  }

  resolveNextAddress(): IpAddress | undefined {
    if (!this.#addresses) {
      const { head } = attempt(() => this.#pipe.take(false), "name-unresolvable");
      if (head.state === "pending") throw "would-block";
      this.#addresses = head.addresses ?? [];
    }
    const host = this.#addresses.shift();
    return host === undefined ? undefined : ipAddressOf(host);
  }

  subscribe(): Pollable {
    return new Pollable(() => (this.#addresses ? NOW : this.#pipe.readable));
  }

  protected drop(): void {
    this.#pipe.close();
  }
}
