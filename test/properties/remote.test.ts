import { encode, prepare } from "@ipld/dag-pb";
import fc from "fast-check";
import { UnixFS } from "ipfs-unixfs";
import { CID } from "multiformats/cid";
import { identity } from "multiformats/hashes/identity";
import { expect, test } from "vitest";
import { RunError } from "../../core/base/failure.ts";
import { UnixFsReader } from "../../core/remote/ipfs/unixfs.ts";
import { childrenOf, escapeXml, readXml, textOf } from "../../core/remote/s3/xml.ts";
import {
  bytes,
  chunking,
  collect,
  damaged,
  mistyped,
  property,
  soup,
  unlessRefused,
} from "../support/properties.ts";

const texts = fc.array(soup(..."a <>&\"'/;#é😀\n", "&amp;", "&#60;", "]]>", "<!--"), {
  maxLength: 4,
});
const NAMED = { "<": "&lt;", ">": "&gt;", "&": "&amp;", '"': "&quot;", "'": "&apos;" };
const escaping = fc.constantFrom(
  escapeXml,
  (text) => text.replace(/[<>&"']/g, (mark) => NAMED[mark]),
  (text) => text.replace(/./gsu, (mark) => `&#x${mark.codePointAt(0).toString(16)};`),
);
const listingOf = (keys) =>
  `<?xml version="1.0"?>\n<List xmlns="a">${keys.map((key) => `<Item><Key>${key}</Key><Empty/></Item>\n`).join("")}</List>`;
const keysIn = async (body) =>
  childrenOf(await readXml({ body }), "Item").map((item) => textOf(item, "Key"));

property(
  "XML's text reads back, however it is escaped and cut",
  [texts, escaping, chunking],
  async (keys, write, cut) =>
    expect(await keysIn(cut(Buffer.from(listingOf(keys.map(write)))))).toEqual(keys),
);

property(
  "escaped text holds nothing that XML forbids there",
  [texts],
  (all) => expect(escapeXml(all.join(""))).not.toMatch(/<|]]>|&(?!#\d+;)/),
  1,
);

property("broken XML gives text or nothing", [mistyped(texts.map(listingOf))], async (xml) => {
  const keys = await keysIn([Buffer.from(xml)]);
  expect(keys.filter((key) => typeof (key ?? "") !== "string")).toEqual([]);
});

/** Such a CID holds its own block, so there is nothing to fetch. */
const cidOf = (code, block) => CID.createV1(code, identity.digest(block));
const nodeOf = (fields, Links) =>
  cidOf(0x70, encode(prepare({ Data: new UnixFS(fields).marshal(), Links })));

const { file } = fc.letrec((tie) => ({
  file: fc.oneof(
    { maxDepth: 2 },
    bytes(8).map((content) => ({ cid: cidOf(0x55, content), content })),
    fc.tuple(bytes(4), fc.array(tie("file"), { maxLength: 6 })).map(([data, pieces]) => ({
      cid: nodeOf(
        { type: "file", data, blockSizes: pieces.map(({ content }) => BigInt(content.length)) },
        pieces.map(({ cid }) => ({ Hash: cid })),
      ),
      content: Buffer.concat([data, ...pieces.map(({ content }) => content)]),
    })),
  ),
}));

function directoryOf(files, isSharded) {
  const links = Object.entries(files).map(([Name, { cid }]) => ({ Name, Hash: cid }));
  if (!isSharded) return nodeOf({ type: "directory" }, links);
  const shard = (inside) => nodeOf({ type: "hamt-sharded-directory", fanout: 256n }, inside);
  const bucketed = links.map((link) => ({ ...link, Name: `0A${link.Name}` }));
  return shard([...bucketed.slice(0, 1), { Name: "FF", Hash: shard(bucketed.slice(1)) }]);
}

const files = fc.dictionary(fc.constantFrom("a", "FF", "é b", "..."), file, { maxKeys: 3 });
const newReader = () =>
  new UnixFsReader({ block: async () => Buffer.of() }, new AbortController().signal);

async function contentsOf(cid) {
  const reader = newReader();
  const contents = {};
  for await (const { entry, node } of reader.walk(await reader.resolve(`${cid}`))) {
    if (node.kind !== "file") continue;
    contents[entry.path] = Buffer.concat(await collect(reader.read(node)));
    expect(contents[entry.path]).toHaveLength(entry.size);
  }
  return contents;
}

property(
  "an IPFS file reads from any offset, whatever its tree's shape",
  [file, fc.nat(60)],
  async ({ cid, content }, offset) => {
    const reader = newReader();
    const chunks = await collect(reader.read(await reader.resolve(`${cid}`), offset));
    expect(Buffer.concat(chunks)).toEqual(content.subarray(offset));
  },
  1,
);

property(
  "an IPFS directory gives its files, sharded or not",
  [files, fc.boolean()],
  async (tree, isSharded) =>
    expect(await contentsOf(directoryOf(tree, isSharded))).toEqual(
      Object.fromEntries(Object.entries(tree).map(([name, { content }]) => [name, content])),
    ),
  0.5,
);

const [one, two] = ["1", "2"].map((text) => cidOf(0x55, Buffer.from(text)));

test.for([
  [
    "a file with a piece of no size",
    { type: "file", blockSizes: [1n] },
    [{ Hash: one }, { Hash: two }],
  ],
  ["a shard with no fanout", { type: "hamt-sharded-directory" }, [{ Name: "0Aa", Hash: one }]],
  [
    "a file in a shard's place",
    { type: "hamt-sharded-directory", fanout: 256n },
    [{ Name: "0A", Hash: one }],
  ],
])("%s is refused, and not read in part", ([, fields, links]) =>
  expect(contentsOf(nodeOf(fields, links))).rejects.toThrow(RunError),
);

test("of an IPFS directory's two entries with one name, the first counts", async () => {
  const links = [one, two].map((Hash) => ({ Name: "a", Hash }));
  expect(await contentsOf(nodeOf({ type: "directory" }, links))).toEqual({ a: Buffer.from("1") });
});

const root = fc.oneof(
  file.map(({ cid }) => cid),
  fc.tuple(files, fc.boolean()).map((parts) => directoryOf(...parts)),
);

property(
  "a damaged IPFS block is refused, or gives plain names and true sizes",
  [damaged(root.map((cid) => cid.multihash.digest))],
  async (block) => {
    const contents = await unlessRefused(() => contentsOf(cidOf(0x70, block)), RunError);
    expect(Object.keys(contents ?? {}).join("/")).not.toMatch(/\0|(^|\/)\.\.(\/|$)/);
  },
  2,
);
