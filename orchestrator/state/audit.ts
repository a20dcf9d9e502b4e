import { keys } from "./layout.ts";
import type { Transaction } from "./transaction.ts";

const ENTRIES_MAX = 100_000;

/** A change to the fleet or to who may use it. Changes to a job are in that job's history. */
export interface AuditEntry {
  atMs: number;
  by: string;
  message: string;
}

export async function audit(transaction: Transaction, by: string, message: string): Promise<void> {
  const number = ((await transaction.get<number>(keys.lastAuditEntry)) ?? 0) + 1;
  const entry: AuditEntry = { atMs: transaction.now().wallMs, by, message };
  transaction.put(keys.lastAuditEntry, number);
  transaction.put(keys.auditEntry(number), entry);
  if (number > ENTRIES_MAX) transaction.put(keys.auditEntry(number - ENTRIES_MAX), undefined);
}

/** Permanently revokes a node's key or a token's hash. */
export async function revoke(
  transaction: Transaction,
  id: string,
  by: string,
  message: string,
): Promise<void> {
  const entry: AuditEntry = { atMs: transaction.now().wallMs, by, message };
  transaction.put(keys.revocation(id), entry);
  await audit(transaction, by, message);
}

export async function isRevoked(reader: Pick<Transaction, "get">, id: string): Promise<boolean> {
  return (await reader.get(keys.revocation(id))) !== undefined;
}
