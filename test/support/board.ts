import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./environment.ts";

/** A `systemRoot` for an agent, whose board has this serial number. */
export function boardWith(serial) {
  const root = scratch();
  mkdirSync(join(root, "sys/firmware/devicetree/base"), { recursive: true });
  writeFileSync(join(root, "sys/firmware/devicetree/base/serial-number"), `${serial}\0`);
  return root;
}
