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

/** A process's way into IPFS: its Kubo first, and its gateway for what Kubo can't give. */
export class IpfsAccess {
  readonly kubo: Kubo | undefined;
  readonly gateway: BlockSource | undefined;

  /** `elsewhere` is for wherever the gateway may redirect to. */
  constructor(http: Http, elsewhere: Http, { ipfsApi, ipfsGateway }: IpfsSettings) {
    this.kubo = ipfsApi === undefined ? undefined : new Kubo(http, ipfsApi);
    this.gateway = ipfsGateway === undefined ? undefined : gatewayAt(http, elsewhere, ipfsGateway);
  }

  /** A gateway is taken on trust: asking it every minute would cost an idle node traffic. */
  async isUsable(): Promise<boolean> {
    return this.gateway !== undefined || (await this.kubo?.isUp()) === true;
  }

  /** For one input. Whichever gave the last block is asked first, since a refusal may be a long silence. */
  blockSource(): BlockSource {
    let order = [this.kubo, this.gateway].filter((source) => source !== undefined);
    return {
      async block(cid, signal) {
        const [first, second] = order;
        if (!first) {
          const hint = "Give the address of one with --ipfs-api or --ipfs-gateway.";
          throw new RunError(
            "InvalidInput",
            `${cid} is in IPFS, which takes a Kubo or a gateway`,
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
