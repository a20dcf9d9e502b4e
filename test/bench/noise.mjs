import { createHash, randomBytes } from "node:crypto";
import { appendFileSync } from "node:fs";

/** Writes a file of random bytes, and returns its SHA-256. */
export function writeNoise(path, mebibytes) {
  const hash = createHash("sha256");
  for (let count = 0; count < mebibytes; count++) {
    const block = randomBytes(2 ** 20);
    hash.update(block);
    appendFileSync(path, block);
  }
  return hash.digest("hex");
}
