/** Changes to agents themselves: another version, or other settings. */

export const PLATFORMS = ["linux-x64", "linux-arm64", "linux-armv7"] as const;
export type BundlePlatform = (typeof PLATFORMS)[number];

/** A version becomes part of a directory's name, and of the installer's script. */
export const BUNDLE_VERSION = /^\d[\w.+-]{0,63}$/;

/** The versions of the agent protocol that one side can speak. */
export interface Protocols {
  min: number;
  max: number;
}

export interface Part {
  sha256: string;
  size: number;
}

/** The runtime is a part of its own, so that an upgrade that keeps it is a twentieth the size. */
export interface Manifest {
  version: string;
  platform: BundlePlatform;
  nodeVersion: string;
  protocols: Protocols;
  /** A tar.gz. */
  program: Part;
  /** Node's executable, gzipped. */
  runtime: Part;
}

export interface Signature {
  /** P-256, as SPKI in PEM. */
  publicKey: string;
  signature: string;
}

export interface SignedBundle {
  /** A {@link Manifest} in JSON, exactly as it was signed. */
  manifest: string;
  signatures: Signature[];
}

/** Each flag's values as they would be typed. An empty list restores the device's own value. */
export type Settings = Record<string, string[]>;

export interface Probation {
  /** How long the changed agent must run before it may pass. */
  healthyAfterMs: number;
  /** How much longer the agent has to reach the orchestrator, before the device rolls back. */
  deadlineMs: number;
}

/** The instruction to one node in an upgrade. */
export interface Order extends Probation {
  id: string;
  change: { bundle: SignedBundle } | { settings: Settings };
  /** Set once the orchestrator has stored the start, so that it notices a node that never returns. */
  mayStart: boolean;
}

export const STAGES = ["fetching", "ready", "trying", "done", "failed", "refused"] as const;

/** What a node says of an order. */
export interface OrderProgress {
  id: string;
  stage: (typeof STAGES)[number];
  /** A phrase to follow the node's name. */
  reason?: string;
}

export function manifestOf({ manifest }: SignedBundle): Manifest {
  return JSON.parse(manifest) as Manifest;
}

/** Among the signers that an owner allows, this stands for the key of the fleet's CA. */
export const FLEET_SIGNER = "fleet";

export const UPGRADE_STATES = [
  "Running",
  "Paused",
  "Completed",
  "Skipped",
  "Failed",
  "Aborted",
] as const;

/** `Missing` has not been heard from since its trial should have ended. */
export const TARGET_STATES = [
  "Missing",
  "Failed",
  "Trying",
  "Fetching",
  "Waiting",
  "Skipped",
  "Done",
] as const;
