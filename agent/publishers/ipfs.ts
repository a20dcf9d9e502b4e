import { treeEntries } from "../../core/platform/tree-entries.ts";
import type { Kubo } from "../../core/remote/ipfs/kubo.ts";
import { furthestOnly, type WithRetry } from "../link/transfer-retry.ts";
import { type Publisher, required } from "./publisher.ts";

/** Adds the result to the node's Kubo as one directory, and pins it. */
export function ipfsPublisher(kubo: Kubo, withRetry: WithRetry): Publisher {
  return {
    isUsable: () => kubo.isUp(),
    formFor: () => "tree",

    async publish(_params, publication) {
      const entries = () => treeEntries(required(publication.tree), "");
      const watched = furthestOnly();
      const CID = await withRetry(publication, (madeProgress) =>
        kubo.add(entries, publication.signal, (form) => watched(form, madeProgress)),
      );
      return { Type: "ipfs", Params: { CID } };
    },
  };
}
