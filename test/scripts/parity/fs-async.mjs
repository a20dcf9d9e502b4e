import fs from "node:fs";
import * as fsp from "node:fs/promises";
import { Readable } from "node:stream";
import { promisify } from "node:util";
import { collect, showAll } from "./lib/show.mjs";

const results = (call) => new Promise((resolve) => call((...all) => resolve(all)));

await showAll(
  () => fsp.writeFile("work/a", "one\ntwo\n"),
  () => fsp.appendFile("work/a", "three"),
  () => fsp.readFile("work/a", "utf8"),
  () => fsp.writeFile("work/list", ["a", Buffer.from("b")]),
  () => fsp.writeFile("work/stream", Readable.from(["6869", "21"]), "hex"),
  () => fsp.mkdir("work/d"),
  async () => (await fsp.readdir("work")).sort(),
  async () => (await fsp.stat("work/a")).size,
  async () => (await fsp.statfs("work")).bsize,
  () => fsp.readFile("work/none"),
  () => fsp.access("work/none"),
  () => fsp.open("work/none"),
  () => fsp.readFile("work/a", { signal: AbortSignal.abort() }),
  () => fsp.writeFile("work/never", "", { signal: AbortSignal.abort() }),
  async () => {
    const file = await fsp.open("work/handle", "w+");
    const { bytesWritten } = await file.write("abcdef");
    await file.appendFile("gh");
    const { bytesRead, buffer } = await file.read(Buffer.alloc(4), 0, 4, 2);
    const own = await file.read({ position: 6 });
    await file.truncate(7);
    await file.sync();
    const { size } = await file.stat();
    await file.close();
    return [bytesWritten, bytesRead, buffer, own.bytesRead, own.buffer.length, size, file.fd];
  },
  async () => {
    const file = await fsp.open("work/a");
    const lines = await collect(file.readLines());
    await file.close();
    return lines;
  },
  async () => {
    const file = await fsp.open("work/a");
    return fsp.readFile(file, "utf8").finally(() => file.close());
  },
  () => results((done) => fs.readFile("work/a", "utf8", done)),
  () => results((done) => fs.writeFile("work/b", "b", done)),
  async () => (await results((done) => fs.stat("work/none", done)))[0].code,
  () => results((done) => fs.read(fs.openSync("work/a"), Buffer.alloc(3), 0, 3, 1, done)),
  () => results((done) => fs.write(fs.openSync("work/c", "w"), "text", done)),
  () => promisify(fs.read)(fs.openSync("work/a"), Buffer.alloc(2), 0, 2, 0),
  () => promisify(fs.readFile)("work/b"),
  // @ts-expect-error
  () => fs.readFile("work/a"),
  () => fsp.rm("work/d", { recursive: true }),
);
