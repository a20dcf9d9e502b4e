import { open, readFile } from "node:fs/promises";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { decodeText } from "../../core/base/text.ts";
import { unlessMissing } from "../../core/platform/files.ts";

/** Overwrites a token with spaces in place, because a new file would leave the old blocks on the card. */
export async function eraseToken(path: string, token: string): Promise<void> {
  const bytes = await unlessMissing(readFile(path));
  if (!bytes) return;
  const text = decodeText(bytes, path);
  // The token may be wrapped over several lines.
  const characters = [...token.replace(/\s/g, "")].map((each) => each.replace(".", "\\."));
  const erased = text.replace(new RegExp(characters.join("\\s*"), "g"), (found) =>
    found.replace(/\S/g, " "),
  );
  if (erased === text) return;
  const encoding = getBOMEncoding(bytes) ?? "utf-8";
  const encoded = Buffer.from(erased, encoding === "utf-8" ? "utf8" : "utf16le");
  if (encoding === "utf-16be") encoded.swap16();
  const byteOrderMark = bytes.subarray(0, bytes.length - encoded.length);
  const file = await open(path, "r+");
  try {
    await file.writeFile(Buffer.concat([byteOrderMark, encoded]));
    await file.sync();
  } finally {
    await file.close();
  }
}
