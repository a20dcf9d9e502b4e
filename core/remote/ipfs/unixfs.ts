import { setMaxListeners } from "node:events";
import { decode, type PBLink } from "@ipld/dag-pb";
import { murmur364 } from "@multiformats/murmur3";
import { UnixFS } from "ipfs-unixfs";
import { CID } from "multiformats/cid";
import { RunError } from "../../base/failure.ts";
import { quote } from "../../base/messages.ts";
import { pathAsText } from "../../platform/tree-names.ts";
import { type BlockSource, verifiedBlock } from "./blocks.ts";

const CODECS = { raw: 0x55, dagPb: 0x70 };
const ENTRIES_MAX = 100_000;
const DEPTH_MAX = 64;
const PREFETCH_BLOCKS = 4;
const FANOUTS = [8, 16, 32, 64, 128, 256, 512, 1024];
const NAME_HASH_BITS = 64;

/** A file if it has a size, a symbolic link if it has a target, or a directory. The root's path is empty. */
export interface TreeEntry {
  path: string;
  cid: string;
  size?: number;
  linkTarget?: string;
  isExecutable?: boolean;
}

/** One decoded block. */
export interface DagNode {
  cid: CID;
  kind: "file" | "directory" | "link";
  isExecutable?: boolean;
  data: Uint8Array;
  links: PBLink[];
  /** For a file: the bytes below each link, and in all. */
  linkSizes: number[];
  size: number;
  /** For a sharded directory: how many bits of a name's hash choose its bucket. */
  bucketBits?: number;
}

/**
 * Reads one input's files and directories from blocks, each checked against its CID.
 * ipfs-unixfs-exporter is not used, because it reads a file with no backpressure or depth limit.
 */
export class UnixFsReader {
  readonly #load: (cid: CID) => Promise<Uint8Array>;
  #entries = 0;
  #shards = 0;

  /** `retrying` may try a block again. */
  constructor(
    source: BlockSource,
    signal: AbortSignal,
    retrying = (attempt: () => Promise<Uint8Array>): Promise<Uint8Array> => attempt(),
  ) {
    // Several blocks are in flight at each level of the tree, and each adds a listener.
    setMaxListeners(0, signal);
    this.#load = (cid) => retrying(() => verifiedBlock(source, cid, signal));
  }

  /** The node at `CID` or `CID/a/path`. */
  async resolve(path: string): Promise<DagNode> {
    const [root = "", ...names] = path.split("/");
    let node = await this.#node(CID.parse(root));
    for (const name of names) {
      const link = await this.#find(node, name);
      if (!link) throw new RunError("NotFound", `${path} does not exist`, "Check the path.");
      node = await this.#node(link.Hash);
    }
    if (node.kind !== "link") return node;
    throw malformed(node.cid, "is neither a file nor a directory");
  }

  /** The node and all below it, each directory before its files. */
  async *walk(
    node: DagNode,
    names: string[] = [],
  ): AsyncGenerator<{ entry: TreeEntry; node: DagNode }> {
    if (names.length > DEPTH_MAX) throw malformed(node.cid, `lies over ${DEPTH_MAX} levels deep`);
    const size = node.kind === "file" ? node.size : undefined;
    const linkTarget = node.kind === "link" ? pathAsText(Buffer.from(node.data)) : undefined;
    const { cid, isExecutable } = node;
    yield {
      entry: { path: names.join("/"), cid: cid.toString(), size, linkTarget, isExecutable },
      node,
    };
    // If two entries have the same name, the first wins.
    const seen = new Set<string | undefined>();
    const links = (await this.#linksOf(node)).filter(
      ({ Name }) => !seen.has(Name) && seen.add(Name),
    );
    for await (const { link, child } of this.#prefetch(links)) {
      const { Name = "" } = link;
      if (/^\.{0,2}$|[/\0]/.test(Name))
        throw malformed(node.cid, `has an entry named ${quote(Name)}`);
      yield* this.walk(child, [...names, Name]);
    }
  }

  /** A file's bytes from an offset. No block before it is fetched. */
  async *read(file: DagNode, offset = 0, depth = 0): AsyncGenerator<Uint8Array> {
    if (offset < file.data.length) yield file.data.subarray(offset);
    let end = file.data.length;
    const pieces = file.links.flatMap(({ Hash }, index) => {
      const [start, size] = [end, file.linkSizes[index] ?? 0];
      end += size;
      return size > 0 && end > offset ? [{ Hash, start, size }] : [];
    });
    for await (const { link, child } of this.#prefetch(pieces)) {
      if (child.kind !== "file" || child.size !== link.size || depth > DEPTH_MAX)
        throw malformed(file.cid, "has blocks that do not match their declared type or size");
      yield* this.read(child, Math.max(0, offset - link.start), depth + 1);
    }
  }

  /** In a sharded directory, only the shards on the path of the name's hash are fetched. */
  async #find(directory: DagNode, name: string): Promise<PBLink | undefined> {
    if (directory.kind !== "directory") return undefined;
    if (!directory.bucketBits) return directory.links.find(({ Name }) => Name === name);
    const hash = Buffer.from(await murmur364.encode(Buffer.from(name))).readBigUInt64BE();
    for (let shard = directory, bitsLeft = NAME_HASH_BITS; ; ) {
      const bits = bucketBitsOf(shard);
      bitsLeft -= bits;
      if (bitsLeft < 0) throw malformed(directory.cid, "has shards too many levels deep");
      const index = BigInt.asUintN(bits, hash >> BigInt(bitsLeft));
      const bucket = index.toString(16).toUpperCase().padStart(bucketLengthOf(bits), "0");
      const link = shard.links.find(({ Name }) => Name === bucket || Name === bucket + name);
      if (link?.Name !== bucket) return link;
      shard = await this.#node(link.Hash);
    }
  }

  async #linksOf(node: DagNode): Promise<PBLink[]> {
    if (node.kind !== "directory") return [];
    if (node.bucketBits) return this.#linksOfShard(node, 0);
    this.#count(node, node.links.length, 0);
    return node.links;
  }

  async #linksOfShard(shard: DagNode, depth: number): Promise<PBLink[]> {
    if (depth > DEPTH_MAX) throw malformed(shard.cid, "has shards too many levels deep");
    const bucketLength = bucketLengthOf(bucketBitsOf(shard));
    const links = shard.links.map((link) => ({ ...link, Name: link.Name?.slice(bucketLength) }));
    const [entries, shards] = [links.filter(({ Name }) => Name), links.filter(({ Name }) => !Name)];
    this.#count(shard, entries.length, shards.length);
    const lists: PBLink[][] = [entries];
    for await (const { child } of this.#prefetch(shards))
      lists.push(await this.#linksOfShard(child, depth + 1));
    return lists.flat();
  }

  #count({ cid }: DagNode, entries: number, shards: number): void {
    this.#entries += entries;
    this.#shards += shards;
    if (Math.max(this.#entries, this.#shards) > ENTRIES_MAX)
      throw malformed(cid, `is part of a tree of more than ${ENTRIES_MAX} entries`);
  }

  /** Yields the links' nodes in order. A few are prefetched, since each costs a round trip. */
  async *#prefetch<Link extends Pick<PBLink, "Hash">>(
    links: Link[],
  ): AsyncGenerator<{ link: Link; child: DagNode }> {
    const inFlight: Promise<{ link: Link; child: DagNode }>[] = [];
    for (const link of links) {
      const loading = this.#node(link.Hash).then((child) => ({ link, child }));
      // A rejection is thrown later, when this node is awaited.
      loading.catch(() => {});
      inFlight.push(loading);
      if (inFlight.length === PREFETCH_BLOCKS) yield* inFlight.splice(0, 1);
    }
    yield* inFlight;
  }

  async #node(cid: CID): Promise<DagNode> {
    if (cid.code !== CODECS.raw && cid.code !== CODECS.dagPb)
      throw malformed(cid, "is neither a file nor a directory");
    const block = await this.#load(cid);
    if (cid.code === CODECS.raw)
      return { cid, kind: "file", data: block, links: [], linkSizes: [], size: block.length };
    try {
      return decodeNode(cid, block);
    } catch {
      throw malformed(cid, "is neither a file nor a directory");
    }
  }
}

function decodeNode(cid: CID, block: Uint8Array): DagNode {
  const { Data = new Uint8Array(), Links: links } = decode(block);
  const unixFs = UnixFS.unmarshal(Data);
  const { type, data = new Uint8Array(), fanout } = unixFs;
  const linkSizes = unixFs.blockSizes.map(Number);
  const isFile = type === "file" || type === "raw";
  const isSharded = type === "hamt-sharded-directory";
  if (isFile && linkSizes.length !== links.length) throw new Error("A piece has no size");
  if (isSharded && !FANOUTS.includes(Number(fanout))) throw new Error("No such fanout");
  if (type === "metadata") throw new Error("It describes another node");
  return {
    cid,
    kind: isFile ? "file" : unixFs.isDirectory() ? "directory" : "link",
    isExecutable: isFile && ((unixFs.mode ?? 0) & 0o111) !== 0,
    data,
    links,
    linkSizes,
    size: isFile
      ? linkSizes.reduce((sum, size) => sum + size, data.length)
      : links.reduce((sum, { Tsize = 0 }) => sum + Tsize, 0),
    bucketBits: isSharded ? Math.log2(Number(fanout)) : undefined,
  };
}

/** A shard's link names start with the bucket, in hexadecimal. A bare bucket links to another shard. */
function bucketLengthOf(bucketBits: number): number {
  return Math.ceil(bucketBits / 4);
}

function bucketBitsOf({ cid, bucketBits }: DagNode): number {
  if (bucketBits) return bucketBits;
  throw malformed(cid, "is linked as a directory's shard, but is not a shard");
}

function malformed(cid: CID, problem: string): RunError {
  const hint = "Give the CID that `ipfs add` printed for a file or a directory.";
  return new RunError("InvalidInput", `The CID ${cid} ${problem}`, hint);
}
