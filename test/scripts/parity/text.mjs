import { StringDecoder } from "node:string_decoder";
import { showAll } from "./lib/show.mjs";

const TEXT = "\ufeffa€😀";
for (const [label, bytes] of Object.entries({
  "utf-8": Buffer.from(TEXT),
  "utf-16le": Buffer.from(TEXT, "utf16le"),
  "utf-16be": Buffer.from(TEXT, "utf16le").swap16(),
})) {
  const decoder = new TextDecoder(label);
  const parts = [...bytes].map((byte) => decoder.decode(Uint8Array.of(byte), { stream: true }));
  console.log(
    parts,
    decoder.decode(bytes),
    new TextDecoder(label, { ignoreBOM: true }).decode(bytes).length,
  );
}
await showAll(
  () => [new TextEncoder().encode("é\ud800"), new TextEncoder().encode()],
  () => new TextEncoder().encodeInto("a😀€", new Uint8Array(6)),
  () => [
    new TextDecoder().decode(Uint8Array.of(0x61, 0xe2, 0x82).buffer),
    new TextDecoder().decode(),
  ],
  () => [new TextDecoder("latin1").encoding, new TextDecoder("latin1").decode(Uint8Array.of(0xe9))],
  () => {
    const decoder = new StringDecoder("utf8");
    return [
      decoder.write(Buffer.of(0xe2, 0x82)),
      decoder.write(Buffer.of(0xac, 0xe2)),
      decoder.end(),
    ];
  },
  () => new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.of(0xff)),
  () => new TextDecoder("none"),
  // @ts-expect-error
  () => new TextDecoder().decode("text"),
);
