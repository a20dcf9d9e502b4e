import { isMap } from "../../core/jobfile/schema/fields.ts";
import { sha256 } from "../../core/platform/ids.ts";

/** A digest of a value. A client may write a map's keys in another order each time, so they are sorted. */
export function fingerprintOf(value: unknown): string {
  return sha256(JSON.stringify(value, inKeyOrder));
}

function inKeyOrder(_key: string, value: unknown): unknown {
  return isMap(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;
}
