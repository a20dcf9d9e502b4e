import { X509Certificate } from "node:crypto";
import { formatBytes } from "../../core/base/units.ts";
import { FLEET_SIGNER, manifestOf, type SignedBundle } from "../../core/model/upgrade.ts";
import { OWN_PLATFORM } from "../../core/platform/runtime.ts";
import { signersOf } from "../../core/protocol/bundle-signatures.ts";
import { keyIdOf } from "../../core/protocol/keys.ts";
import { DISK_FREE_BYTES_MIN } from "../disk/free-space.ts";

/** Both parts unpack to about three times their size. */
const DISK_PER_BYTE = 4;

export interface DeviceFacts {
  signers: string[];
  ca: string;
  hasLauncher: boolean;
  freeBytes: number;
  whyBudgetExhausted: string | undefined;
}

/** Returns why this device refuses a bundle, as a phrase to follow the node's name. */
export function whyRefused(bundle: SignedBundle, device: DeviceFacts): string | undefined {
  const { signers, ca, hasLauncher, freeBytes, whyBudgetExhausted } = device;
  if (signers.length === 0) return "does not allow upgrades (its agent needs --allow-upgrade)";
  const fleetKeyId = keyIdOf(new X509Certificate(ca).publicKey);
  const trusted = signers.map((signer) => (signer === FLEET_SIGNER ? fleetKeyId : signer));
  if (!signersOf(bundle).some((signer) => trusted.includes(signer)))
    return `takes only bundles that are signed by ${signers.join(" or ")}`;
  if (!hasLauncher)
    return "has no launcher that could roll it back (set it up with `dunlin agent install`)";

  const manifest = manifestOf(bundle);
  if (manifest.platform !== OWN_PLATFORM) return `is ${OWN_PLATFORM}, not ${manifest.platform}`;
  const neededBytes =
    (manifest.program.size + manifest.runtime.size) * DISK_PER_BYTE + DISK_FREE_BYTES_MIN;
  if (freeBytes < neededBytes) return `needs ${formatBytes(neededBytes)} of free disk for it`;
  return whyBudgetExhausted;
}
