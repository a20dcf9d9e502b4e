import { Transform, type TransformCallback } from "node:stream";
import { HASH_ALGORITHMS } from "../../host-interface.ts";
import { Buffer, dataOf, viewOf } from "../buffer.ts";
import {
  codedError,
  defineMethods,
  missing,
  outOfRange,
  refuseOptions,
  unsupported,
} from "../errors.ts";
import { setImmediate } from "../event-loop.ts";
import { host } from "../host.ts";
import { random, crypto as web } from "../random.ts";
import { HostObjects } from "./host-objects.ts";

type Callback = (error: null, value: never) => void;

const hashes = new HostObjects(host.closeHash);

class Hash extends Transform {
  readonly #handle: number;
  #digest: Buffer | undefined;
  #isFinalized = false;

  constructor(algorithm: string, key: string | Uint8Array | undefined, options?: object) {
    super(options);
    refuseOptions("createHash", options, "outputLength");
    const name = String(algorithm).toLowerCase().replace(/^sha-/, "sha");
    if (!HASH_ALGORITHMS.includes(name)) throw unsupported(`the hash algorithm ${algorithm}`);
    this.#handle = hashes.open(this, () => host.openHash(name, key));
  }

  update(data: unknown, encoding?: string): this {
    this.#checkOpen();
    host.updateHash(this.#handle, dataOf(data, encoding));
    return this;
  }

  digest(encoding?: string): string | Buffer {
    this.#checkOpen();
    this.#isFinalized = true;
    return Buffer.isEncoding(encoding) ? this.#finish().toString(encoding) : this.#finish();
  }

  override _transform(chunk: unknown, encoding: string, done: TransformCallback): void {
    this.update(chunk, encoding);
    done();
  }

  override _flush(done: TransformCallback): void {
    done(null, this.#finish());
  }

  /** As in Node, `digest` still works after the stream has ended. */
  #finish(): Buffer {
    this.#digest ??= viewOf(hashes.close(this.#handle) as Uint8Array);
    return this.#digest;
  }

  #checkOpen(): void {
    if (this.#isFinalized)
      throw codedError(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
  }
}
defineMethods(Hash.prototype, missing("Hash", "copy"));

function deliver<T>(value: T, callback: Callback | undefined): T | undefined {
  if (!callback) return value;
  setImmediate(() => callback(null, value as never));
  return undefined;
}

function randomInt(...args: (number | Callback)[]): number | undefined {
  const bounds = args.filter((each) => typeof each === "number");
  const [min = 0, max = Number.NaN] = bounds.length > 1 ? bounds : [0, ...bounds];
  const range = max - min;
  if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max) || range < 1 || range >= 2 ** 48)
    throw outOfRange("randomInt needs integers with min < max < min + 2 ** 48");
  // The values above the last whole multiple of the range would favour small results.
  let value: number;
  do value = random() * 2 ** 53;
  while (value >= 2 ** 53 - (2 ** 53 % range));
  return deliver(
    min + (value % range),
    args.find((each) => typeof each === "function"),
  );
}

export const crypto = {
  ...missing(
    "crypto",
    `createCipheriv createDecipheriv createECDH createPrivateKey createPublicKey createSecretKey
    createSign createVerify generateKeyPair generateKeyPairSync hkdf hkdfSync pbkdf2 pbkdf2Sync
    privateDecrypt publicEncrypt randomFill randomFillSync scrypt scryptSync sign verify X509Certificate`,
  ),
  ...web,
  webcrypto: web,
  getHashes: (): string[] => [...HASH_ALGORITHMS],
  createHash: (algorithm: string, options?: object) => new Hash(algorithm, undefined, options),
  createHmac: (algorithm: string, key: unknown, options?: { encoding?: string }) =>
    new Hash(
      algorithm,
      dataOf(key instanceof ArrayBuffer ? new Buffer(key) : key, options?.encoding),
      options,
    ),
  hash: (algorithm: string, data: unknown, encoding = "hex") =>
    new Hash(algorithm, undefined).update(data).digest(encoding),
  randomBytes: (size: number, callback?: Callback) =>
    deliver(web.getRandomValues(Buffer.alloc(size)), callback),
  randomInt,
  timingSafeEqual(a: ArrayBufferView, b: ArrayBufferView): boolean {
    const [left, right] = [a, b].map((each) => Buffer.concat([dataOf(each) as Uint8Array])) as [
      Buffer,
      Buffer,
    ];
    const message = "Input buffers must have the same byte length";
    if (left.length !== right.length)
      throw codedError(RangeError, "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", message);
    return left.reduce((bits, byte, at) => bits | (byte ^ (right[at] as number)), 0) === 0;
  },
};
