import { createHash, createHmac, type Hash, type Hmac } from "node:crypto";
import { bytesOf } from "./file-calls.ts";
import { Handles } from "./handles.ts";
import { HASH_ALGORITHMS, type HashCalls } from "./host-interface.ts";

const HASHES_MAX = 4096;

export function hashCalls(): HashCalls {
  const hashes = new Handles<Hash | Hmac>("hashes", HASHES_MAX);
  return {
    openHash(algorithm, key) {
      if (!HASH_ALGORITHMS.includes(algorithm)) throw new Error("Digest method not supported");
      return hashes.add(() =>
        key === undefined ? createHash(algorithm) : createHmac(algorithm, bytesOf(key)),
      );
    },
    updateHash: (handle, data) => void hashes.get(handle).update(bytesOf(data)),
    closeHash: (handle) => hashes.remove(handle)?.digest(),
  };
}
