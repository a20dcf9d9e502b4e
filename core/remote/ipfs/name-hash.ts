const C1 = 0x87c37b91114253d5n;
const C2 = 0x4cf5ad432745937fn;
const ROUND_BYTES = 16;

const wrap = (value: bigint): bigint => BigInt.asUintN(64, value);
const rotate = (value: bigint, bits: bigint): bigint =>
  wrap(value << bits) | (value >> (64n - bits));

/** What places a name in a sharded directory: the first half of MurmurHash3 x64 128, with no seed. */
export function nameHash(name: string): bigint {
  const size = Buffer.byteLength(name);
  // The last round takes what is left over, which may be nothing, and zeros.
  const padded = Buffer.alloc(size - (size % ROUND_BYTES) + ROUND_BYTES);
  padded.write(name);
  let [a, b] = [0n, 0n];
  for (let at = 0; at < padded.length; at += ROUND_BYTES) {
    const isWhole = at + ROUND_BYTES <= size;
    a ^= wrap(rotate(wrap(padded.readBigUInt64LE(at) * C1), 31n) * C2);
    if (isWhole) a = wrap((rotate(a, 27n) + b) * 5n + 0x52dce729n);
    b ^= wrap(rotate(wrap(padded.readBigUInt64LE(at + 8) * C2), 33n) * C1);
    if (isWhole) b = wrap((rotate(b, 31n) + a) * 5n + 0x38495ab5n);
  }
  [a, b] = [a ^ BigInt(size), b ^ BigInt(size)];
  return wrap(avalanche(wrap(a + b)) + avalanche(wrap(a + 2n * b)));
}

function avalanche(value: bigint): bigint {
  const fold = (bits: bigint): bigint => bits ^ (bits >> 33n);
  return fold(wrap(fold(wrap(fold(value) * 0xff51afd7ed558ccdn)) * 0xc4ceb9fe1a85ec53n));
}
