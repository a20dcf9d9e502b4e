import { createHash, randomUUID } from "node:crypto";

/** Randomness, passed in so that a simulation can replay it from a seed. */
export interface Random {
  uuid(): string;
  /** From 0 up to 1. For jitter, never for secrets. */
  fraction(): number;
}

export const systemRandom: Random = { uuid: () => randomUUID(), fraction: Math.random };

/** An ID for a connection, an epoch or an incarnation. It is short, since every message has three. */
export function newTag(random: Random): string {
  return random.uuid().slice(-12);
}

export function sha256(data: Uint8Array | string): string {
  return createHash("sha256").update(data).digest("hex");
}
