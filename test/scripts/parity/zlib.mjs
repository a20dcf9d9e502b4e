import fs from "node:fs";
import readline from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import zlib, { gunzipSync, gzipSync } from "node:zlib";
import { collect, showAll } from "./lib/show.mjs";

const LOG = Array.from({ length: 20_000 }, (_, row) => `row ${row} é\n`).join("");
const packed = gzipSync(LOG);
const members = [gzipSync("a\n"), gzipSync("b\n")];
const streamed = (chunks) => text(Readable.from(chunks).pipe(zlib.createGunzip()));
const damaged = Buffer.from(members[0]).fill(0, 14, 16);
fs.writeFileSync("work/log", LOG);

await showAll(
  () => String(gunzipSync(Buffer.from("H4sIAAAAAAAAA8tIzcnJ5wIAIDA6NgYAAAA=", "base64"))),
  () => [String(gunzipSync(packed)) === LOG, packed.length < gzipSync(LOG, { level: 0 }).length],
  () => [gunzipSync(gzipSync("")), gunzipSync(Buffer.concat([...members, Buffer.alloc(9)]))],
  () => [zlib.inflateSync(zlib.deflateSync("a")), zlib.inflateRawSync(zlib.deflateRawSync("b"))],
  () => zlib.unzipSync(members[0]),
  async () => promisify(zlib.gunzip)(await promisify(zlib.gzip)("c")),
  () => streamed(members),
  () => streamed([...Buffer.concat(members)].map((byte) => Buffer.of(byte))),
  async () => (await streamed([gzipSync(Buffer.alloc(65_536 * 4))])).length,
  async () => {
    await pipeline(
      fs.createReadStream("work/log"),
      zlib.createGzip(),
      fs.createWriteStream("work/log.gz"),
    );
    const input = fs
      .createReadStream("work/log.gz", { highWaterMark: 999 })
      .pipe(zlib.createGunzip());
    const lines = await collect(readline.createInterface({ input }));
    // Each build of zlib compresses to other bytes.
    fs.rmSync("work/log.gz");
    return [lines.length, lines.at(-1)];
  },
  () => gunzipSync(members[0].subarray(0, -8), { finishFlush: zlib.constants.Z_SYNC_FLUSH }),
  async () => {
    // These are more streams and files than a task may have open.
    fs.writeFileSync("work/log.gz", gzipSync(LOG.slice(0, 2000), { level: 0 }));
    const firsts = new Set();
    for (let file = 0; file < 600; file++) {
      const source = fs.createReadStream("work/log.gz", { highWaterMark: 64 });
      const input = source.pipe(zlib.createGunzip({ highWaterMark: 1 }));
      for await (const line of readline.createInterface({ input })) if (firsts.add(line)) break;
    }
    fs.rmSync("work/log.gz");
    return firsts;
  },
  () => Array.from({ length: 100 }, () => gunzipSync(members[0])).length,
  () => gunzipSync(packed, { maxOutputLength: 100 }),
  () => gunzipSync(packed.subarray(0, 99)),
  () => gunzipSync("not gzip"),
  () => gunzipSync(damaged),
  () => promisify(zlib.gunzip)("not gzip"),
  () => streamed([packed.subarray(0, 99)]),
  () => streamed([damaged]),
  () => gzipSync("", { level: 10 }),
);
