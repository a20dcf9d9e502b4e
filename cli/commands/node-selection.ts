import type { NodeStateView } from "../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import type { ClientFlags } from "../settings/options.ts";
import { exitCodeFor } from "../terminal/exit-codes.ts";
import { printError } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

export interface SelectionFlags extends ClientFlags {
  selector: string[];
}

/** Returns the named nodes, or else the nodes that match the selector. */
export async function chosenNodes(
  names: string[],
  flags: SelectionFlags,
  only?: NodeStateView["Membership"],
): Promise<string[]> {
  const { selector = [] } = flags;
  if (names.length > 0 === selector.length > 0)
    throw invalid("Choose the nodes in one way", "Name them, or give --selector.");
  if (names.length > 0) return names;
  const matching = await clientFor(flags).nodes({ labels: selector });
  const chosen = matching.filter(({ Membership }) => Membership === (only ?? Membership));
  if (chosen.length > 0) return chosen.map(({ Info }) => Info.NodeID);
  throw new DunlinError(
    "NotFound",
    `No ${only ? `${only.toLowerCase()} ` : ""}node matches ${selector.join(",")}`,
    "See their labels with `dunlin node list`.",
  );
}

/** An error about one node is printed, and the other nodes are still changed. */
export async function forEachNode<T>(
  names: string[],
  change: (name: string) => Promise<T>,
): Promise<T[]> {
  const results: T[] = [];
  for (const name of names) {
    try {
      results.push(await change(name));
    } catch (error) {
      const isAboutNode =
        error instanceof DunlinError && ["NotFound", "ValidationError"].includes(error.code);
      if (!isAboutNode) throw error;
      const lacksName = names.length > 1 && !error.message.includes(name);
      printError(
        lacksName ? new DunlinError(error.code, `${name}: ${error.message}`, error.hint) : error,
      );
      process.exitCode = exitCodeFor(error);
    }
  }
  return results;
}
