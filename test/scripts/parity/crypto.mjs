import crypto, { createHash, createHmac } from "node:crypto";
import fs from "node:fs";
import { pipeline } from "node:stream/promises";
import { showAll } from "./lib/show.mjs";

fs.writeFileSync("work/big", "é".repeat(100_000));
for (const name of /** @type {const} */ (["md5", "sha1", "sha224", "SHA-256", "sha384", "sha512"]))
  console.log(createHash(name).update("é").update("00ff", "hex").digest("hex"));

await showAll(
  () =>
    createHash("sha1")
      .update(new Uint16Array([1, 2]))
      .digest(),
  () => [
    createHmac("sha256", "key").update("a").digest("base64url"),
    createHmac("md5", Buffer.alloc(0)).digest("hex"),
  ],
  async () => {
    const hash = createHash("sha256");
    await pipeline(fs.createReadStream("work/big"), hash);
    return hash.digest("hex");
  },
  () => Array.from({ length: 5000 }, () => createHash("md5").update("dropped").writable).length,
  () => crypto.hash("sha1", "a"),
  () =>
    new Set(Array.from({ length: 5000 }, (_, n) => createHash("md5").update(`${n}`).digest("hex")))
      .size,
  () => [crypto.randomBytes(70).length, crypto.randomBytes(8).equals(crypto.randomBytes(8))],
  () =>
    /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()),
  () => [...new Set(Array.from({ length: 500 }, () => crypto.randomInt(-1, 2)))].sort(),
  () => globalThis.crypto.getRandomValues(new Uint32Array(2)).length,
  () => ["ab", "ac"].map((text) => crypto.timingSafeEqual(Buffer.from("ab"), Buffer.from(text))),
  () => crypto.timingSafeEqual(Buffer.alloc(1), Buffer.alloc(2)),
  () => crypto.randomInt(0),
  () => createHash("md5").update(undefined),
  () => createHmac("md5", undefined),
  () => {
    const hash = createHash("md5");
    return [hash.digest("hex"), hash.digest("hex")];
  },
);
