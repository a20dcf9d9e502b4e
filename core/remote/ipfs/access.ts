import type { CID } from "multiformats/cid";
import { RunError } from "../../model/failure.ts";
import type { Http } from "../http.ts";
import { type BlockSource, gatewayAt } from "./blocks.ts";
import { Kubo } from "./kubo.ts";

export interface IpfsSettings {
  /** Kubo's RPC API. */
  ipfsApi?: string;
  ipfsGateway?: string;
}

/** A process's way into IPFS: its Kubo first, and its gateway for what Kubo can't give. */
export class IpfsAccess implements BlockSource {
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

  async block(cid: CID, signal: AbortSignal): Promise<Uint8Array> {
    const { kubo, gateway } = this;
    try {
      if (kubo) return await kubo.block(cid, signal);
    } catch (error) {
      if (!gateway || signal.aborted) throw error;
    }
    if (gateway) return gateway.block(cid, signal);
    const hint = "Give the address of one with --ipfs-api or --ipfs-gateway.";
    throw new RunError("InvalidInput", `${cid} is in IPFS, which takes a Kubo or a gateway`, hint);
  }

  /** How much of a DAG is on this machine already, from 0 to 1. */
  async shareHeld(cid: CID, signal: AbortSignal): Promise<number> {
    return (await this.kubo?.shareHeld(cid, signal).catch(() => 0)) ?? 0;
  }
}
