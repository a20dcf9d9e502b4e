import { codedError, defineMethods, missing, outOfRange, wrongType } from "./errors.ts";
import { host } from "./host.ts";

type Fill = string | number | Uint8Array;

const ENCODING = /^(utf-?8|utf-?16le|ucs-?2|latin1|binary|ascii|base64|base64url|hex)$/i;
const INSPECTED_BYTES_MAX = 50;

export function encodingOf(name: unknown): string {
  if (name === undefined || name === null || name === "utf8" || name === "") return "utf8";
  if (ENCODING.test(String(name))) return String(name).toLowerCase().replace("utf-8", "utf8");
  throw codedError(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
}

/** QuickJS would pass a lone surrogate on as bytes that are not UTF-8. */
export function wellFormed(text: string): string {
  return (text as string & { toWellFormed(): string }).toWellFormed();
}

export function viewOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer {
  return new Buffer(buffer as ArrayBuffer, byteOffset, byteLength);
}

function bytesOf(value: Fill, encoding?: string): Uint8Array {
  if (typeof value === "string") return host.encode(wellFormed(value), encodingOf(encoding));
  return typeof value === "number" ? Uint8Array.of(value) : checked(value);
}

function checked(bytes: Uint8Array): Uint8Array {
  if (bytes instanceof Uint8Array) return bytes;
  throw wrongType("buffer", "a Buffer or a Uint8Array", bytes);
}

function sizeOf(size: number): number {
  if (typeof size !== "number") throw wrongType("size", "a number", size);
  if (size >= 0) return size;
  throw outOfRange(`The size ${size} is invalid`);
}

/** What the host can write: text that is to be UTF-8, or bytes. */
export function dataOf(chunk: unknown, encoding?: string | null): string | Uint8Array {
  if (typeof chunk === "string")
    return !encoding || encoding === "utf8" ? wellFormed(chunk) : toBuffer(chunk, encoding);
  if (ArrayBuffer.isView(chunk)) return viewOf(chunk);
  throw wrongType("data", "a string, a Buffer or a typed array", chunk);
}

export function toBuffer(value: unknown, encodingOrOffset?: unknown, length?: number): Buffer {
  if (typeof value === "string") return viewOf(bytesOf(value, encodingOrOffset as string));
  if (value instanceof ArrayBuffer || value instanceof SharedArrayBuffer)
    return new Buffer(value, encodingOrOffset as number, length);
  if (value instanceof String) return toBuffer(String(value), encodingOrOffset);
  const { type, data, length: count } = Object(value);
  if (typeof value === "object" && count !== undefined) return new Buffer(value as object);
  if (type === "Buffer" && Array.isArray(data)) return new Buffer(data);
  throw wrongType("first", "a string, a Buffer, an ArrayBuffer or an array", value);
}

/** Node's `Buffer`. The host does the encoding, decoding and searching. */
export class Buffer extends Uint8Array<ArrayBuffer> {
  constructor(from: number | ArrayBuffer | object, offset?: number, length?: number) {
    super(
      (typeof from === "string" ? toBuffer(from, offset) : from) as ArrayBuffer,
      offset,
      length,
    );
  }

  static alloc(size: number, fill?: Fill, encoding?: string): Buffer {
    const buffer = new Buffer(sizeOf(size));
    return fill === undefined ? buffer : buffer.fill(fill, 0, buffer.length, encoding);
  }

  static allocUnsafe(size: number): Buffer {
    return Buffer.alloc(size);
  }

  static allocUnsafeSlow(size: number): Buffer {
    return Buffer.alloc(size);
  }

  static isBuffer(value: unknown): value is Buffer {
    return value instanceof Buffer;
  }

  static isEncoding(name: unknown): boolean {
    return typeof name === "string" && ENCODING.test(name);
  }

  static byteLength(value: string | ArrayBufferView | ArrayBuffer, encoding?: string): number {
    const length = (typeof value === "string" ? bytesOf(value, encoding) : value)?.byteLength;
    if (length === undefined) throw wrongType("string", "a string or bytes", value);
    return length;
  }

  static compare(a: Uint8Array, b: Uint8Array): number {
    return host.compare(checked(a), checked(b));
  }

  static concat(parts: Uint8Array[], length?: number): Buffer {
    if (!Array.isArray(parts)) throw wrongType("list", "an array", parts);
    const total = parts.reduce((sum, part) => sum + checked(part).length, 0);
    const whole = Buffer.alloc(length ?? total);
    let at = 0;
    for (const part of parts) at += viewOf(part).copy(whole, at);
    return whole;
  }

  override toString(encoding?: string, start?: number, end?: number): string {
    const isWhole = start === undefined && end === undefined;
    const bytes = isWhole
      ? this
      : this.subarray(Math.max(0, start ?? 0), Math.max(0, end ?? this.length));
    return host.decode(bytes, encodingOf(encoding));
  }

  /** Unlike a typed array's, this shares its memory. */
  override slice(start?: number, end?: number): Buffer {
    return this.subarray(start, end) as Buffer;
  }

  override fill(
    value: Fill,
    start: number | string = 0,
    end: number | string = this.length,
    encoding?: string,
  ): this {
    if (typeof start === "string") return this.fill(value, 0, this.length, start);
    if (typeof end === "string") return this.fill(value, start, this.length, end);
    if (start < 0 || end < 0 || end > this.length)
      throw outOfRange("The range is outside the buffer");
    const pattern = bytesOf(typeof value === "boolean" ? Number(value) : (value ?? 0), encoding);
    if (pattern.length <= 1) return super.fill(pattern[0] ?? 0, start, end);
    for (let at = start; at < end; at += pattern.length)
      this.set(pattern.subarray(0, end - at), at);
    return this;
  }

  override indexOf(value: Fill, from: number | string = 0, encoding?: string): number {
    if (typeof from === "string") return this.indexOf(value, 0, from);
    if (typeof value === "number") return super.indexOf(value & 0xff, from);
    return host.indexOf(this, bytesOf(value, encoding), from, false);
  }

  override lastIndexOf(
    value: Fill,
    from: number | string = this.length,
    encoding?: string,
  ): number {
    if (typeof from === "string") return this.lastIndexOf(value, this.length, from);
    return host.indexOf(this, bytesOf(value, encoding), from, true);
  }

  override includes(value: Fill, from?: number | string, encoding?: string): boolean {
    return this.indexOf(value, from, encoding) >= 0;
  }

  write(text: string, ...rest: (number | string | undefined)[]): number {
    const encoding = encodingOf(rest.find((each) => typeof each === "string"));
    const [at = 0, length = this.length] = rest.filter((each) => typeof each === "number");
    if (typeof text !== "string") throw wrongType("string", "a string", text);
    if (at < 0 || at > this.length) throw outOfRange(`The offset ${at} is outside the buffer`);
    const bytes = bytesOf(text, encoding).subarray(0, Math.min(length, this.length - at));
    const cut =
      encoding === "utf8"
        ? incompleteBytes(bytes, encoding)
        : /^u/.test(encoding)
          ? bytes.length % 2
          : 0;
    const whole = bytes.subarray(0, bytes.length - cut);
    this.set(whole, at);
    return whole.length;
  }

  copy(target: Uint8Array, at = 0, start = 0, end = this.length): number {
    if (at < 0 || start < 0 || end < 0) throw outOfRange("The range is outside the buffer");
    const room = Math.max(0, checked(target).length - at);
    const bytes = this.subarray(start, Math.min(end, start + room));
    if (bytes.length > 0) target.set(bytes, at);
    return bytes.length;
  }

  compare(other: Uint8Array, ...[from, to, ownFrom, ownTo]: number[]): number {
    return host.compare(this.subarray(ownFrom, ownTo), checked(other).subarray(from, to));
  }

  equals(other: Uint8Array): boolean {
    return host.compare(this, checked(other)) === 0;
  }

  toJSON(): { type: "Buffer"; data: number[] } {
    return { type: "Buffer", data: Array.from(this) };
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    const shown = this.toString("hex", 0, INSPECTED_BYTES_MAX).replace(/..(?!$)/g, "$& ");
    const more = this.length - INSPECTED_BYTES_MAX;
    return `<Buffer ${shown}${more > 0 ? ` ... ${more} more byte${more > 1 ? "s" : ""}` : ""}>`;
  }
}

// The typed arrays' own `from` has other parameters, so the class can't declare this one.
defineMethods(Buffer, { from: toBuffer, ...missing("Buffer", "copyBytesFrom") });
defineMethods(Buffer.prototype, { toLocaleString: Buffer.prototype.toString });

/** How many bytes at the end belong to a character, or a Base64 group, that is not complete. */
export function incompleteBytes(bytes: Uint8Array, encoding: string): number {
  const { length } = bytes;
  if (/^base64/.test(encoding)) return length % 3;
  if (/^(utf-?16|ucs)/.test(encoding)) {
    const odd = length % 2;
    const high = bytes[length - odd - (encoding.endsWith("be") ? 2 : 1)] ?? 0;
    return odd + (high >> 2 === 0x36 ? 2 : 0);
  }
  if (!/^utf-?8$/.test(encoding)) return 0;
  for (let count = 1; count <= Math.min(3, length); count++) {
    const byte = bytes[length - count] ?? 0;
    if (byte >> 6 !== 2) return Math.clz32(~(byte << 24)) > count ? count : 0;
  }
  return 0;
}

/** Each gives methods such as `readUInt16LE` and `writeUInt16LE`, through `DataView`'s accessor. */
const NUMBERS = {
  Int8: ["Int8", 1],
  UInt8: ["Uint8", 1],
  Int16: ["Int16", 2],
  UInt16: ["Uint16", 2],
  Int32: ["Int32", 4],
  UInt32: ["Uint32", 4],
  BigInt64: ["BigInt64", 8],
  BigUInt64: ["BigUint64", 8],
  Float: ["Float32", 4],
  Double: ["Float64", 8],
} as const;

function fieldAt(bytes: Uint8Array, at: number, size: number): DataView {
  if (Number.isInteger(at) && at >= 0 && at + size <= bytes.length)
    return new DataView(bytes.buffer, bytes.byteOffset + at, size);
  const code = size > bytes.length ? "ERR_BUFFER_OUT_OF_BOUNDS" : "ERR_OUT_OF_RANGE";
  throw codedError(RangeError, code, `The offset ${at} is outside the buffer`);
}

for (const [name, [type, size]] of Object.entries(NUMBERS)) {
  for (const order of size === 1 ? [""] : ["LE", "BE"]) {
    function read(this: Buffer, at = 0): number | bigint {
      return fieldAt(this, at, size)[`get${type}`](0, order === "LE");
    }
    function write(this: Buffer, value: number | bigint, at = 0): number {
      const bits = 8 * size - Number(!name.includes("U"));
      const [min, limit] = [name.includes("U") ? 0 : -(2 ** bits), 2 ** bits];
      if (name.includes("Int") && (value < min || value >= limit))
        throw outOfRange(`${value} does not fit in ${name}`);
      fieldAt(this, at, size)[`set${type}`](0, value as never, order === "LE");
      return at + size;
    }
    for (const spelling of new Set([name, name.replace("UInt", "Uint")]))
      defineMethods(Buffer.prototype, {
        [`read${spelling}${order}`]: read,
        [`write${spelling}${order}`]: write,
      });
  }
}

// Sensors often send integers of three or six bytes.
for (const name of ["IntLE", "IntBE", "UIntLE", "UIntBE", "UintLE", "UintBE"]) {
  const indexOf = (place: number, size: number): number =>
    name.endsWith("LE") ? place : size - 1 - place;
  const minOf = (size: number): number => {
    if (!(size >= 1 && size <= 6)) throw outOfRange("The byteLength must be from 1 to 6");
    return name.startsWith("U") ? 0 : -(256 ** size / 2);
  };
  defineMethods(Buffer.prototype, {
    [`read${name}`](this: Buffer, at: number, size: number): number {
      const [min, field] = [minOf(size), fieldAt(this, at, size)];
      let value = 0;
      for (let place = 0; place < size; place++)
        value += field.getUint8(indexOf(place, size)) * 256 ** place;
      return value < min + 256 ** size ? value : value - 256 ** size;
    },
    [`write${name}`](this: Buffer, value: number, at: number, size: number): number {
      const [min, field] = [minOf(size), fieldAt(this, at, size)];
      if (value < min || value >= min + 256 ** size)
        throw outOfRange(`${value} does not fit in ${size} bytes`);
      for (let place = 0; place < size; place++)
        field.setUint8(indexOf(place, size), Math.floor(Math.trunc(value) / 256 ** place));
      return at + size;
    },
  });
}

for (const size of [2, 4, 8])
  defineMethods(Buffer.prototype, {
    [`swap${8 * size}`](this: Buffer): Buffer {
      const message = `Buffer size must be a multiple of ${8 * size}-bits`;
      if (this.length % size !== 0)
        throw codedError(RangeError, "ERR_INVALID_BUFFER_SIZE", message);
      for (let at = 0; at < this.length; at += size) this.subarray(at, at + size).reverse();
      return this;
    },
  });
