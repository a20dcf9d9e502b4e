import { hostname } from "node:os";
import { nameWithSuffix, SERIAL_IN_NAME } from "../../core/model/node.ts";

const NAME_LENGTH_MAX = 63;

/** The name that a device requests when it enrols. */
export function nameToAskFor(
  given: string | undefined,
  serial: string | undefined,
  keyId: string,
): string {
  if (given === undefined) return defaultName(keyId);
  // Serial numbers differ at their ends.
  const lengthMax = NAME_LENGTH_MAX - given.replace(SERIAL_IN_NAME, "").length;
  return given.replace(SERIAL_IN_NAME, (serial ?? keyId.slice(0, 8)).slice(-lengthMax));
}

/** Every Pi is named `raspberrypi`, so the host name gets a suffix. */
function defaultName(keyId: string): string {
  const host = hostname()
    .replace(/\..*|[^\w-]/g, "")
    .replace(/^[_-]+/, "")
    .slice(0, 48);
  return nameWithSuffix(host || "node", keyId);
}
