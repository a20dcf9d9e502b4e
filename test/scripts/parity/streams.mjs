import { once } from "node:events";
import fs from "node:fs";
import { PassThrough, Readable, Transform, Writable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import { collect, showAll } from "./lib/show.mjs";

function eventsOf(stream, ...names) {
  const seen = [];
  for (const name of names) stream.on(name, (value) => seen.push(value?.code ?? name));
  return new Promise((resolve) => stream.on("close", () => resolve(seen)));
}

const upper = () =>
  new Transform({ transform: (chunk, _encoding, done) => done(null, String(chunk).toUpperCase()) });
fs.writeFileSync("work/a", "aé€😀z");
fs.writeFileSync("work/big", "0123456789".repeat(30_000));

await showAll(
  () => collect(fs.createReadStream("work/a", { highWaterMark: 4 })),
  () => collect(fs.createReadStream("work/a", { highWaterMark: 1, encoding: "utf8" })),
  () => collect(fs.createReadStream("work/a", { highWaterMark: 2, encoding: "base64" })),
  () => collect(fs.createReadStream("work/big", { start: 3, end: 5 })),
  () => collect(fs.createReadStream("work/big", { end: 0 })),
  async () => (await collect(fs.createReadStream("work/big"))).map(({ length }) => length),
  () => collect(fs.createReadStream("work/none")),
  () => collect(fs.createReadStream("work")),
  () => collect(fs.createReadStream("work/a", { signal: AbortSignal.abort() })),
  () => fs.createReadStream("work/a", { start: 5, end: 1 }),
  () => eventsOf(fs.createReadStream("work/a"), "open", "ready", "data", "end"),
  () => eventsOf(fs.createReadStream("work/none"), "open", "data", "end", "error"),
  () => eventsOf(fs.createWriteStream("work/b").end("b"), "open", "ready", "finish"),
  () => eventsOf(fs.createWriteStream("work/none/b").end("b"), "open", "finish", "error"),
  () => {
    const out = fs.createWriteStream("work/c").end();
    out.write("late");
    return eventsOf(out, "finish", "error").finally(() => fs.rmSync("work/c", { force: true }));
  },
  () => finished(fs.createWriteStream("work/big", { flags: "r+", start: 2 }).end("AB")),
  () => finished(fs.createWriteStream("work/hex", { encoding: "hex" }).end("00ff")),
  () => finished(fs.createWriteStream("work/b", { flags: "a" }).end("é", "latin1")),
  async () => {
    const out = fs.createWriteStream("work/rows", { highWaterMark: 1000 });
    let waits = 0;
    for (let row = 0; row < 2000; row++)
      if (!out.write(`${row}\n`) && ++waits) await once(out, "drain");
    await new Promise((resolve) => out.end(resolve));
    return [waits, out.bytesWritten];
  },
  async () => {
    const input = fs.createReadStream("work/a");
    await once(input, "readable");
    return [input.read(3), input.read(), input.path];
  },
  () => pipeline(fs.createReadStream("work/big"), upper(), fs.createWriteStream("work/copy")),
  () => pipeline(fs.createReadStream("work/none"), new PassThrough()),
  () =>
    pipeline(
      Readable.from([1, 2, 3]),
      async function* (numbers) {
        for await (const number of numbers) yield `${number * 2}\n`;
      },
      process.stdout,
      { end: false },
    ),
  () =>
    once(
      Readable.from(["piped\n"])
        .on("end", () => {})
        .pipe(upper())
        .on("data", console.log),
      "end",
    ),
  async () => {
    const rows = [];
    const sink = new Writable({
      objectMode: true,
      write(row, _encoding, done) {
        rows.push(row);
        setTimeout(done);
      },
    });
    await pipeline(Readable.from([{ a: 1 }, { a: 2 }]), sink);
    return rows;
  },
  () =>
    Readable.from([1, 2, 3, 4])
      .filter((n) => n % 2 === 0)
      .map((n) => n * 3)
      .toArray(),
  () => text(fs.createReadStream("work/a", { highWaterMark: 1 })),
  () => json(Readable.from(['{"a"', ":1}"])),
);
fs.createReadStream("work/a").pipe(process.stdout);
