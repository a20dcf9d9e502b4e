import type {
  BundleView,
  InstallerReply,
  InterpreterView,
  PartReply,
  UpgradeReply,
  UpgradeView,
} from "../../core/api/replies/index.ts";
import type { Signature } from "../../core/model/upgrade.ts";
import { itemPath } from "./base-client.ts";
import type * as input from "./inputs.ts";
import { NodesClient } from "./nodes-client.ts";

/** The calls about what nodes run: interpreters, bundles and upgrades. */
export class UpgradesClient extends NodesClient {
  /** Stores the interpreter that new jobs of the engine `name` get. */
  setInterpreter(
    name: string,
    body: Uint8Array,
    { onSent }: Pick<input.SubmitOptions, "onSent"> = {},
  ): Promise<InterpreterView> {
    return this.api.json(
      "PUT",
      itemPath("interpreters", name),
      {},
      { body, onSent, isRepeatable: true },
    );
  }

  interpreters(): Promise<InterpreterView[]> {
    return this.api.items("interpreters");
  }

  async removeInterpreter(name: string): Promise<void> {
    await this.api.json("DELETE", itemPath("interpreters", name));
  }

  addBundlePart(body: Uint8Array): Promise<PartReply> {
    return this.api.json("POST", "bundle-parts", {}, { body, isRepeatable: true });
  }

  addBundle(Manifest: string, signed?: Signature): Promise<BundleView> {
    const Signature = signed && { PublicKey: signed.publicKey, Signature: signed.signature };
    return this.api.submit("POST", "bundles", { Manifest, Signature });
  }

  bundles(): Promise<BundleView[]> {
    return this.api.items("bundles");
  }

  async removeBundles(version: string): Promise<void> {
    await this.api.json("DELETE", itemPath("bundles", version));
  }

  installer(version?: string): Promise<InstallerReply> {
    return this.api.json("GET", "installer", { version });
  }

  beginUpgrade(request: input.UpgradeRequest): Promise<UpgradeReply> {
    return this.api.submit("POST", "upgrades", request);
  }

  upgrades(): Promise<UpgradeView[]> {
    return this.api.items("upgrades");
  }

  upgrade(id: number | string): Promise<UpgradeReply> {
    return this.api.json("GET", itemPath("upgrades", String(id)), { limit: 1000 });
  }

  steerUpgrade(id: number | string, Action: input.UpgradeAction): Promise<UpgradeReply> {
    return this.api.submit("PUT", itemPath("upgrades", String(id)), { Action });
  }
}
