import { createPublicKey } from "node:crypto";
import type { Signature, SignedBundle } from "../model/upgrade.ts";
import { isSigned, keyIdOf, signText } from "./keys.ts";

/** The prefix keeps the CA's signature on a bundle from passing for a signature on a certificate. */
const BUNDLE_PREFIX = "Dunlin bundle\n";

export function signManifest(manifest: string, key: string): Signature {
  return signText(BUNDLE_PREFIX + manifest, key);
}

/** The IDs of the keys whose signatures are valid. */
export function signersOf({ manifest, signatures }: SignedBundle): string[] {
  return signatures
    .filter((each) => isSigned(BUNDLE_PREFIX + manifest, each))
    .map(({ publicKey }) => keyIdOf(createPublicKey(publicKey)));
}
