// Changes a Wasm module at random. Most changes keep the sizes around them right, to get past the first checks.
import { Reader, sized, u32 } from "../../../dist/core/model/wasm/reader.js";

const CODE_SECTION = 10;

/** Opcodes, types and flags that the reader treats specially. */
const BYTES = Buffer.from("00010203040507080b1f23404e5f6063646970747b7f80fbfcfdfeff", "hex");
const NUMBERS = [
  0,
  16,
  17,
  65_535,
  65_536,
  65_537,
  250_000,
  500_000,
  500_001,
  1e6,
  1e7,
  2 ** 31,
  2 ** 32 - 1,
  2 ** 32,
];

/** Mulberry32. It gives a whole number below the bound. */
export function randomFrom(seed) {
  let state = seed;
  return (bound) => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) % bound;
  };
}

export function sectionsOf(module) {
  const reader = new Reader(module.subarray(8));
  const sections = [];
  while (!reader.isAtEnd) sections.push({ id: reader.byte(), body: reader.sized() });
  return sections;
}

export function mutate(seed, other, random) {
  const pick = (items) => items[random(items.length)];
  const edit = (bytes) => {
    const at = random(bytes.length + 1);
    const from = random(bytes.length + 1);
    const byte = bytes[at] ?? 0;
    const [removed, added] = pick([
      [1, [random(256)]],
      [1, [byte ^ (1 << random(8))]],
      [1, [pick(BYTES)]],
      [0, [pick(BYTES), pick(BYTES)].slice(random(2))],
      [1, u32(pick(NUMBERS))],
      // The same number in more bytes.
      [1, [byte | 0x80, ...Array(random(4)).fill(0x80), 0]],
      [1 + random(4), []],
      [0, bytes.subarray(from, from + 1 + random(12))],
    ]);
    return Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + removed)]);
  };
  const editFunction = (section) => {
    const reader = new Reader(section);
    const bodies = reader.vector(() => reader.sized());
    const chosen = random(bodies.length);
    const entries = bodies.map((body, index) => sized(index === chosen ? edit(body) : body));
    return Buffer.concat([Buffer.from(u32(bodies.length)), ...entries]);
  };

  const sections = [...seed.sections];
  for (let left = 1 + random(2) * random(3); left > 0 && sections.length > 0; left--) {
    const at = random(sections.length);
    const { id, body } = sections[at];
    const kind = random(20);
    if (kind === 0) sections.splice(at, 1);
    else if (kind === 1) sections.splice(at, 0, pick(other.sections));
    else if (kind === 2)
      sections[at] = other.sections.find((each) => each.id === id) ?? { id: random(16), body };
    else if (kind === 3) sections.splice(random(sections.length), 0, ...sections.splice(at, 1));
    else {
      const isWholeCode = id === CODE_SECTION && seed.sections.includes(sections[at]);
      sections[at] = { id, body: isWholeCode && kind > 5 ? editFunction(body) : edit(body) };
    }
  }
  const parts = sections.flatMap(({ id, body }) => [Buffer.of(id), sized(body)]);
  const whole = Buffer.concat([seed.bytes.subarray(0, 8), ...parts]);
  if (random(20) > 0) return whole;
  return random(2) ? edit(whole) : whole.subarray(0, random(whole.length));
}
