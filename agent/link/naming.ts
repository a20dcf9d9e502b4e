import { hostname } from "node:os";
import { nameWithSuffix, SERIAL_IN_NAME } from "../../core/model/node.ts";

const NAME_LENGTH_MAX = 63;

/** The name for which a device asks when it enrols. */
export function nameToAskFor(
  given: string | undefined,
  serial: string | undefined,
  keyId: string,
): string {
  if (given === undefined) return defaultName(keyId);
  // Serial numbers differ at their ends.
  const room = NAME_LENGTH_MAX - given.replace(SERIAL_IN_NAME, "").length;
  return given.replace(SERIAL_IN_NAME, (serial ?? keyId.slice(0, 8)).slice(-room));
}

/** Every Pi is `raspberrypi`, so the host's name alone won't do. */
function defaultName(keyId: string): string {
  const host = hostname()
    .replace(/\..*|[^\w-]/g, "")
    .replace(/^[_-]+/, "")
    .slice(0, 48);
  return nameWithSuffix(host || "node", keyId);
}
