import type { CID } from "multiformats/cid";
import { RunError } from "../../base/failure.ts";
import type { Http } from "../http.ts";
import { type BlockSource, gatewayAt } from "./blocks.ts";
import { Kubo } from "./kubo.ts";

export interface IpfsSettings {
  /** Kubo's RPC API. */
  ipfsApi?: string;
  ipfsGateway?: string;
}

/** A process's access to IPFS: its Kubo first, and its gateway for blocks that Kubo can't supply. */
export class IpfsAccess {
  readonly kubo: Kubo | undefined;
  readonly gateway: BlockSource | undefined;

  /** `elsewhere` is the client for other hosts that the gateway redirects to. */
  constructor(http: Http, elsewhere: Http, { ipfsApi, ipfsGateway }: IpfsSettings) {
    this.kubo = ipfsApi === undefined ? undefined : new Kubo(http, ipfsApi);
    this.gateway = ipfsGateway === undefined ? undefined : gatewayAt(http, elsewhere, ipfsGateway);
  }

  /** A gateway is assumed to work, because probing it every minute would cost an idle node traffic. */
  async isUsable(): Promise<boolean> {
    return this.gateway !== undefined || (await this.kubo?.isUp()) === true;
  }

  /** The source for one input. It asks the last server that worked first, since a miss may be slow. */
  blockSource(): BlockSource {
    let order = [this.kubo, this.gateway].filter((source) => source !== undefined);
    return {
      async block(cid, signal) {
        const [first, second] = order;
        if (!first) {
          const hint = "Give the address of one with --ipfs-api or --ipfs-gateway.";
          throw new RunError(
            "InvalidInput",
            `${cid} is in IPFS, which needs a Kubo or a gateway`,
            hint,
          );
        }
        try {
          return await first.block(cid, signal);
        } catch (error) {
          if (!second || signal.aborted) throw error;
          const block = await second.block(cid, signal);
          order = [second, first];
          return block;
        }
      },
    };
  }

  /** How much of a DAG is on this machine already, from 0 to 1. */
  async ratioHeld(cid: CID, signal: AbortSignal): Promise<number> {
    return (await this.kubo?.ratioHeld(cid, signal).catch(() => 0)) ?? 0;
  }
}
