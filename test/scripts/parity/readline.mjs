import { once } from "node:events";
import fs from "node:fs";
import readline from "node:readline";
import { createInterface } from "node:readline/promises";
import { PassThrough, Readable } from "node:stream";
import { collect, show } from "./lib/show.mjs";

const FILES = {
  empty: "",
  blank: "\n\n",
  crlf: "a\r\nb\r\n\r\nc\r\n",
  returns: "a\rb\r\rc\r",
  unfinished: "a\nb",
  mark: "\ufeffa\n\ufeffb\n",
  wide: "é€😀\n😀€é",
  nul: "a\0b\n",
  invalid: Buffer.from([0x61, 0xff, 0x0a, 0xe2, 0x82, 0x0a, 0xc0, 0xaf, 0xed, 0xa0, 0x80, 0x0a]),
  cut: Buffer.from([0x61, 0x0a, 0x62, 0xe2, 0x82]),
};

const linesOf = (file, options) =>
  readline.createInterface({ input: fs.createReadStream(file, options), crlfDelay: Infinity });

for (const [name, content] of Object.entries(FILES)) {
  fs.writeFileSync(`work/${name}`, content);
  for (const highWaterMark of [1, 2, 3, 65_536])
    for (const options of [{ highWaterMark }, { highWaterMark, encoding: "utf8" }])
      console.log(name, JSON.stringify(await collect(linesOf(`work/${name}`, options))));
}

fs.writeFileSync("work/long", `${"é".repeat(1_000_000)}\r\n${"row\n".repeat(50_000)}`);
const lengths = [];
await once(
  linesOf("work/long").on("line", (line) => lengths.push(line.length)),
  "close",
);
console.log(lengths.length, lengths.slice(0, 2));

for await (const line of linesOf("work/crlf")) {
  console.log("only", line);
  break;
}
for await (const line of linesOf("work/crlf", { highWaterMark: 2 })) {
  await new Promise((resolve) => setTimeout(resolve, 2));
  console.log("slow", line);
}
await show(() => collect(linesOf("work/none")));
await show(() => collect(readline.createInterface({ input: Readable.from(["a\nb", "c\n"]) })));

const input = new PassThrough();
const asker = createInterface({ input, output: process.stdout, terminal: false });
setTimeout(() => input.write("Oslo\n"));
console.log(await asker.question("Site? "));
asker.close();
