import { createPublicKey, sign, verify } from "node:crypto";
import type { Signature, SignedBundle } from "../model/upgrade.ts";
import { keyIdOf, publicPemOf } from "./keys.ts";

export function signManifest(manifest: string, key: string): Signature {
  const signature = sign("sha256", statementOf(manifest), key).toString("base64url");
  return { publicKey: publicPemOf(key), signature };
}

/** The IDs of the keys whose signatures are valid. */
export function signersOf({ manifest, signatures }: SignedBundle): string[] {
  return signatures.flatMap(({ publicKey, signature }) => {
    try {
      const bytes = Buffer.from(signature, "base64url");
      const isValid = verify("sha256", statementOf(manifest), publicKey, bytes);
      return isValid ? [keyIdOf(createPublicKey(publicKey))] : [];
    } catch {
      return [];
    }
  });
}

/** The prefix keeps the CA's signature on a bundle from passing for a signature on a certificate. */
function statementOf(manifest: string): Buffer {
  return Buffer.from(`Dunlin bundle\n${manifest}`);
}
