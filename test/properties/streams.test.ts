import { readFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect } from "vitest";
import { framesOf, withLineEnds } from "../../agent/engines/docker/log-frames.ts";
import { decodeMessage, encodeMessage } from "../../agent/engines/wasm/runner-protocol.ts";
import {
  bytesOf,
  encodeFrame,
  FrameDecoder,
  joinStream,
  STDERR,
  STDOUT,
} from "../../core/base/frames.ts";
import { packArchive } from "../../core/platform/archive.ts";
import { treeEntries } from "../../core/platform/tree-entries.ts";
import { unpackArchive } from "../../core/platform/unpack-archive.ts";
import { LinePrefixer } from "../../orchestrator/api/logs/log-lines.ts";
import { scratch } from "../support/environment.ts";
import {
  anyText,
  bytes,
  chunking,
  collect,
  damaged,
  property,
  soup,
  unlessRefused,
} from "../support/properties.ts";

const type = fc.constantFrom(STDOUT, STDERR);
const frames = fc.array(fc.record({ type, bytes: bytes(30) }));
const both = (log) => [STDOUT, STDERR].map((stream) => joinStream(log, stream).toString("latin1"));

property(
  "each stream of a log reads back, however it is cut",
  [frames, type, chunking],
  async (log, stream, cut) => {
    const chunks = cut(Buffer.concat(log.map(encodeFrame)));
    expect(Buffer.concat(await collect(bytesOf(chunks, stream)))).toEqual(joinStream(log, stream));
  },
);

property(
  "a damaged log gives the same output, however it is cut",
  [damaged(frames.map((log) => Buffer.concat(log.map(encodeFrame)))), chunking],
  (log, cut) => {
    const decoder = new FrameDecoder();
    const pieces = cut(log).flatMap((chunk) => [...decoder.push(chunk)]);
    expect(both(pieces)).toEqual(both([...new FrameDecoder().push(log)]));
  },
);

property(
  "Docker's frames read back, however they are cut, less one that is not whole",
  [frames, chunking, fc.nat(7)],
  async (log, cut, missing) => {
    const wire = Buffer.concat(
      log.flatMap(({ type, bytes }) => [Buffer.of(type, 0, 0, 0, 0, 0, 0, bytes.length), bytes]),
    );
    const chunks = cut(wire.subarray(0, wire.length - missing));
    expect(await collect(framesOf(chunks))).toEqual(missing ? log.slice(0, -1) : log);
  },
);

const PIECE = 16_384;
const line = fc.record({
  type,
  length: fc.constantFrom(0, 5, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE),
});

property(
  "long lines get back the ends that Docker drops, and no others",
  [fc.array(line, { maxLength: 5 }), fc.boolean()],
  async (some, dropsEnds) => {
    const lines = [...some, { type: STDOUT, length: 1 }, { type: STDERR, length: 1 }];
    const written = lines.map(({ type, length }) => ({
      type,
      bytes: Buffer.from(`${" ".repeat(length)}\n`),
    }));
    const stored = written.flatMap(({ type, bytes }, stamp) => {
      const kept = dropsEnds && bytes.length > PIECE ? bytes.subarray(0, -1) : bytes;
      return `${kept}`
        .match(/.{1,16384}/gs)
        .map((piece) => ({ type, bytes: Buffer.from(`${stamp} ${piece}`) }));
    });
    expect(both(await collect(withLineEnds(stored)))).toEqual(both(written));
  },
  1,
);

property(
  "each line gets one prefix, however the streams are cut and mixed",
  [fc.array(fc.record({ type, bytes: soup(..."ab\n").map((text) => Buffer.from(text)) }))],
  (log) => {
    const prefixer = new LinePrefixer("pi");
    const prefixed = [...log.map((frame) => prefixer.push(frame)), ...prefixer.flush()];
    expect(both(prefixed)).toEqual(
      both(log).map((text) => text.replace(/(.+)\n?|\n/g, "pi: $1\n")),
    );
  },
);

property(
  "a runner's message reads back",
  [fc.dictionary(anyText, anyText), bytes(20)],
  (head, bytes) =>
    expect(decodeMessage(encodeMessage({ head, bytes }))).toEqual({
      head,
      bytes: bytes.length > 0 ? bytes : undefined,
    }),
);

const pack = async (files) => {
  const entries = files.map(([name, body]) => ({
    name,
    content: { size: body.length, read: () => [body] },
  }));
  return Buffer.concat(await collect(packArchive(entries)));
};

async function filesIn(directory) {
  const files = (await collect(treeEntries(directory, ""))).filter(({ content }) => content);
  return Object.fromEntries(files.map(({ name, path }) => [name, readFileSync(path)]));
}

const pathOf = (...names) =>
  fc
    .array(fc.constantFrom(...names), { minLength: 1, maxLength: 3 })
    .map((parts) => parts.join("/"));
const files = fc.dictionary(
  pathOf("a", "b c", "ж😀", "x=\n", "n".repeat(120)).map((path) => `${path}.f`),
  bytes(600),
  { maxKeys: 4 },
);

property(
  "an archive unpacks to its files, however it is cut",
  [files, chunking],
  async (tree, cut) => {
    const directory = scratch();
    await unpackArchive(cut(await pack(Object.entries(tree))), directory);
    expect(await filesIn(directory)).toEqual(tree);
  },
  0.5,
);

property(
  "an archive's names are refused, or stay in its directory",
  [fc.array(fc.tuple(pathOf("a", "b", ".", "..", ""), bytes(1)), { maxLength: 3 })],
  async (entries) => {
    const root = scratch();
    const archive = await pack(entries.filter(([name]) => name !== ""));
    await unlessRefused(() => unpackArchive([archive], `${root}/1/2/3`));
    expect(Object.keys(await filesIn(root)).filter((name) => !name.startsWith("1/2/3/"))).toEqual(
      [],
    );
  },
  1,
);

const SAMPLE = { a: Buffer.from("one"), [`é/${"n".repeat(120)}`]: Buffer.from("two") };
const ARCHIVE = await pack(Object.entries(SAMPLE));

property(
  "a damaged archive fails, or unpacks as it was",
  [damaged(fc.constant(ARCHIVE))],
  async (archive) => {
    const directory = scratch();
    const error = await unpackArchive([archive], directory).catch((thrown) => thrown);
    if (error) expect(error.name).toMatch(/^(Dunlin)?Error$/);
    else expect(await filesIn(directory)).toEqual(SAMPLE);
  },
  1,
);

property(
  "a damaged tar in a sound gzip never hangs or crashes",
  [damaged(fc.constant(gunzipSync(ARCHIVE)))],
  async (tar) => {
    const error = await unpackArchive([gzipSync(tar)], scratch()).catch((thrown) => thrown);
    expect(error?.name ?? "Error").toMatch(/^(Dunlin)?Error$/);
  },
  1,
);
