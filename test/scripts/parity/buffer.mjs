import { Buffer } from "node:buffer";
import { showAll } from "./lib/show.mjs";

const ENCODINGS = ["utf8", "utf16le", "latin1", "ascii", "base64", "base64url", "hex", "none"];
const bytes = () => Buffer.from([0xfe, 1, 2, 0x83, 4, 5, 6, 0x87]);
const written = (write) => {
  const buffer = Buffer.alloc(8);
  return [write(buffer), buffer];
};

for (const encoding of ["UTF-8", ...ENCODINGS].filter(Buffer.isEncoding)) {
  const text = Buffer.from("aé€😀?>").toString(encoding);
  console.log(JSON.stringify(text), Buffer.from(text, encoding), Buffer.byteLength(text, encoding));
  console.log(written((buffer) => buffer.write(text, 3, encoding)));
}
await showAll(
  () => [
    Buffer.from([257, -1]),
    Buffer.from("aGk", "base64"),
    Buffer.from("1g", "hex"),
    Buffer.alloc(60),
  ],
  () => [
    Buffer.from(new Uint16Array([1, 258])),
    Buffer.from(new Uint16Array([1, 258]).buffer, 1, 2),
  ],
  () => [Buffer.alloc(5, "ab"), Buffer.alloc(3, "ff", "hex"), Buffer.alloc(4).fill("61", 1, "hex")],
  () => [
    Buffer.concat([bytes(), new Uint8Array(1)], 10),
    Buffer.concat([]),
    Buffer.concat([bytes()], 2),
  ],
  () => [JSON.stringify(bytes()), Buffer.from(bytes().toJSON()), `${Buffer.from("a")}`],
  () => [
    bytes().toString("hex", 2, 4),
    bytes().toString("hex", -1, -1),
    bytes().toString("hex", 9),
  ],
  () => [bytes().subarray(-2), bytes().map((byte) => byte + 1), Buffer.isBuffer(bytes().slice(1))],
  () => written((buffer) => buffer.slice(1, 3).fill(9)),
  () => written((buffer) => bytes().copy(buffer, 6, 1)),
  () => {
    const text = Buffer.from("a,é,a");
    return [
      text.indexOf("é"),
      text.indexOf(44, -2),
      text.lastIndexOf("a"),
      text.includes("2c", "hex"),
    ];
  },
  () => [
    bytes().equals(bytes()),
    Buffer.compare(bytes(), Buffer.alloc(1)),
    bytes().compare(bytes(), 1, 2, 1, 2),
  ],
  () => [
    bytes().readInt8(),
    bytes().readUInt16BE(2),
    bytes().readInt32LE(),
    bytes().readFloatBE(1),
  ],
  () => [bytes().readBigInt64LE(), bytes().readDoubleBE(), bytes().readUint16LE(6)],
  () => [bytes().readIntBE(0, 3), bytes().readUIntLE(2, 6), bytes().readIntLE(1, 3)],
  () => written((buffer) => [buffer.writeInt16BE(-2), buffer.writeFloatLE(1.5, 4)]),
  () => written((buffer) => [buffer.writeIntBE(-70_000, 0, 3), buffer.writeUIntLE(2 ** 39, 3, 5)]),
  () => written((buffer) => buffer.writeBigUInt64BE(2n ** 64n - 1n)),
  () => [bytes().swap16(), bytes().swap32(), btoa("é"), atob("6Q==")],
  () => bytes().readUInt32LE(5),
  () => Buffer.alloc(1).readUInt16LE(),
  () => bytes().writeUInt8(256),
  () => bytes().write("a", 9),
  // @ts-expect-error
  () => bytes().toString("utf9"),
  () => Buffer.alloc(-1),
  // @ts-expect-error
  () => Buffer.alloc("5"),
  // @ts-expect-error
  () => Buffer.from(5),
  // @ts-expect-error
  () => Buffer.from({ a: 1 }),
  // @ts-expect-error
  () => Buffer.concat(["text"]),
  // @ts-expect-error
  () => bytes().equals("text"),
);
