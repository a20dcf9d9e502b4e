import { createHash, randomUUID } from "node:crypto";

/** Chance, passed in so that a simulation can replay it from a seed. */
export interface Random {
  uuid(): string;
  /** From 0 up to 1. For jitter, never for secrets. */
  fraction(): number;
}

export const systemRandom: Random = { uuid: randomUUID, fraction: Math.random };

/** Names a connection, an epoch or an incarnation. Short, since every message carries three. */
export function newTag(random: Random): string {
  return random.uuid().slice(-12);
}

export function sha256(data: Uint8Array | string): string {
  return createHash("sha256").update(data).digest("hex");
}
