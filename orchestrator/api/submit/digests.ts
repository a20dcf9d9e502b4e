import { remembered } from "../../../core/base/remembered.ts";
import { sha256 } from "../../../core/platform/ids.ts";

const digests = new WeakMap<Uint8Array, string>();

/** The SHA-256 of a request's file, which never changes. It is computed once, however many jobs name the file. */
export function digestOf(bytes: Uint8Array): string {
  return remembered(digests, bytes, () => sha256(bytes));
}
