import { sha256 } from "../../core/platform/ids.ts";
import type { SystemFiles } from "./system-files.ts";

const DEVICE_TREE_SERIAL = "sys/firmware/devicetree/base/serial-number";

/** The machine ID is copied with the card, and a MAC address may be a dongle's, so neither is used. */
const SERIAL_NUMBERS = [DEVICE_TREE_SERIAL, "sys/class/dmi/id/product_uuid"];

/** Placeholders that manufacturers use when a board has no serial number. */
const NO_SERIAL = /^0*$|^0?123456789|default|filled|serial|specified|^none$/i;

/** Distinguishes this machine from others with the same image, if its hardware has an ID. */
export async function readBoardId(files: SystemFiles): Promise<string | undefined> {
  for (const path of SERIAL_NUMBERS) {
    const serial = await files.text(path);
    if (serial) return sha256(serial).slice(0, 16);
  }
  return undefined;
}

/** The serial number to display. Only root may read a PC's, so a PC usually shows a built-in MAC. */
export async function readSerial(files: SystemFiles): Promise<string | undefined> {
  const candidates = [
    await files.text(DEVICE_TREE_SERIAL),
    /^Serial\s*: (.*)$/m.exec((await files.text("proc/cpuinfo")) ?? "")?.[1],
    await files.text("sys/class/dmi/id/product_serial"),
  ];
  for (const card of await files.list("sys/class/net")) {
    const isHardware = (await files.list(card, /^device$/)).length > 0;
    if (isHardware && (await files.number(`${card}/addr_assign_type`)) === 0)
      candidates.push(await files.text(`${card}/address`));
  }
  return candidates
    .map((text = "") => text.replace(/[^A-Za-z0-9]/g, "").slice(0, 32))
    .find((serial) => !NO_SERIAL.test(serial));
}

/** The boot ID changes each time the system starts. */
export function readBootId(files: SystemFiles): Promise<string | undefined> {
  return files.text("proc/sys/kernel/random/boot_id");
}
