import type { Node } from "../../core/model/node.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Secret } from "./secrets.ts";

const NODES_NAMED_MAX = 16;

/** Marks the secrets whose current value a revoked node received, and returns their names. */
export async function markExposed(
  transaction: Transaction,
  { id, keyId }: Node,
): Promise<string[]> {
  const prefix = keys.secretHeld(keyId);
  const names: string[] = [];
  for (const held of await transaction.list<string>(prefix)) {
    transaction.put(held.key, undefined);
    const key = held.key.slice(prefix.length);
    const secret = await transaction.get<Secret>(key);
    if (secret?.fingerprint !== held.value) continue;
    transaction.put(key, {
      ...secret,
      exposedTo: [...new Set([...secret.exposedTo, id])].slice(-NODES_NAMED_MAX),
    });
    names.push(`${secret.namespace}/${secret.name}`);
  }
  return names.sort();
}
