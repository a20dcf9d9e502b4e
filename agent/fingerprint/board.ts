import { sha256 } from "../../core/platform/ids.ts";
import type { SystemFiles } from "./system-files.ts";

/** Not the machine ID, which is copied with the card, nor a MAC address, which may be a dongle's. */
const SERIAL_NUMBERS = [
  "sys/firmware/devicetree/base/serial-number",
  "sys/class/dmi/id/product_uuid",
];

/** Tells this machine from one that was flashed with the same image, where its hardware can. */
export async function readBoardId(files: SystemFiles): Promise<string | undefined> {
  for (const path of SERIAL_NUMBERS) {
    const serial = await files.text(path);
    if (serial) return sha256(serial).slice(0, 16);
  }
  return undefined;
}
