import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { CID } from "multiformats/cid";
import { ENTRY_COST_BYTES } from "../../core/base/units.ts";
import type { IpfsParams } from "../../core/model/task/storage.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import type { IpfsAccess } from "../../core/remote/ipfs/access.ts";
import { type TreeEntry, UnixFsReader } from "../../core/remote/ipfs/unixfs.ts";
import type { Fetcher, Wanted } from "./fetcher.ts";
import { type Cost, costOf, type EstimateContext, type Source, unavailableOn } from "./source.ts";

const LONE_FILE_NAME = "root";

/** A CID's content never changes, so the cache keys each file and each tree's listing by CID. */
const fileIdentity = (cid: string): string => JSON.stringify(["ipfs", cid]);
const treeIdentity = (path: string): string => JSON.stringify(["ipfs-entries", path]);

/** A file or a directory by its CID. Every block is checked, whoever serves it. */
export function ipfsSource(fetcher: Fetcher, ipfs: IpfsAccess): Source<IpfsParams> {
  async function knownTree(path: string): Promise<TreeEntry[] | undefined> {
    const file = await fetcher.peek(treeIdentity(path));
    if (!file?.isWhole) return undefined;
    // The file may have just been evicted.
    return readFile(file.path, "utf8").then(JSON.parse, () => undefined);
  }

  async function missingOf({ cid, size = 0 }: Omit<TreeEntry, "path">): Promise<number> {
    const file = await fetcher.peek(fileIdentity(cid));
    return size - (file?.origin ? file.bytes : 0);
  }

  async function costFor({ CID: path }: IpfsParams, { signal }: EstimateContext): Promise<Cost> {
    const entries = await knownTree(path);
    let diskBytes = 0;
    for (const entry of entries ?? []) diskBytes += await missingOf(entry);
    if (entries && diskBytes === 0) return costOf(0);

    const { cid, size } = await new UnixFsReader(ipfs.blockSource(), signal).resolve(path);
    if (!entries) diskBytes = await missingOf({ cid: cid.toString(), size });
    const ratioToFetch = 1 - (await ipfs.ratioHeld(cid, signal));
    return { fetchBytes: Math.ceil(diskBytes * ratioToFetch), diskBytes };
  }

  return {
    estimateCost: (params, context) => unavailableOn("NotFound", costFor(params, context)),

    async stage({ CID: path }, context) {
      const { signal, workspace, charge } = context;
      const reader = new UnixFsReader(ipfs.blockSource(), signal, (attempt) =>
        fetcher.withRetry(context, attempt),
      );
      const isNearby = (await ipfs.ratioHeld(CID.parse(path.split("/")[0] ?? ""), signal)) === 1;
      const known = await knownTree(path);
      const walk =
        (known && fetcher.cachedFirst(known, ({ cid }) => fileIdentity(cid)))?.map((entry) => ({
          entry,
          node: undefined,
        })) ?? reader.walk(await reader.resolve(path));

      const hostPath = workspace.newDirectory();
      const tree = new TreeWriter(hostPath, context);
      const entries: TreeEntry[] = [];
      for await (const { entry, node } of walk) {
        const { cid, size, linkTarget, isExecutable } = entry;
        const name = size === undefined ? entry.path : entry.path || LONE_FILE_NAME;
        entries.push(entry);
        if (size === undefined) {
          await (linkTarget ? tree.addLink(name, linkTarget) : tree.addDirectory(name));
          continue;
        }
        const wanted: Wanted = {
          identity: fileIdentity(cid),
          isNearby,
          async request({ isWhole, origin, bytes }) {
            if (isWhole) return undefined;
            const chunks = reader.read(node ?? (await reader.resolve(cid)), origin ? bytes : 0);
            return { origin: origin ? undefined : { size }, chunks };
          },
        };
        charge(Math.max(0, ENTRY_COST_BYTES - size));
        await tree.addFile(name, (to) =>
          fetcher.fetch(wanted, context, (file) => file.linkTo(to, isExecutable)),
        );
      }
      await tree.finish();
      if (!known) await fetcher.keep(treeIdentity(path), JSON.stringify(entries), signal);
      const isLoneFile = entries.some((entry) => entry.path === "" && entry.size !== undefined);
      return { hostPath: isLoneFile ? join(hostPath, LONE_FILE_NAME) : hostPath, writable: false };
    },
  };
}
