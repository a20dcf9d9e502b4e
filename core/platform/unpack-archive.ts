import { isUtf8 } from "node:buffer";
import { mkdir, unlink } from "node:fs/promises";
import { invalid } from "../base/errors.ts";
import type { Chunks } from "../base/frames.ts";
import { quote } from "../base/messages.ts";
import { ENTRY_COST_BYTES } from "../base/units.ts";
import { readArchive, type TarEntry } from "./archive.ts";
import { linkOrCopy, writeNewFile } from "./files.ts";
import { pathAsText } from "./tree-names.ts";
import { type TreeOptions, TreeWriter } from "./tree-writer.ts";

/** Unpacks a tar.gz into an empty directory. What it can't keep is noted in `changes`. */
export async function unpackArchive(
  archive: Chunks,
  directory: string,
  options: TreeOptions & { signal?: AbortSignal } = {},
): Promise<void> {
  const { charge, changes, signal } = options;
  await mkdir(directory, { recursive: true });
  const tree = new TreeWriter(directory, options);
  /** The size of each unpacked file, and whether its name is exactly the archive's. */
  const files = new Map<string, { size: number; isExact: boolean }>();

  for await (const entry of readArchive(archive, signal)) {
    const { type, size, mode, mtime } = entry.header;
    const { text, isExact } = nameIn(entry, "path");
    const target = nameIn(entry, "linkpath").text;
    const attributes = { mode, mtimeMs: Number(paxOf(entry).mtime) * 1000 || mtime.getTime() };
    refuseSparse(entry, text);
    // GNU tar stores a file that it is given twice as a hard link to itself.
    if (type === "link" && tree.pathOf(target) === tree.pathOf(text)) {
      entry.resume();
      continue;
    }
    // As with tar, a later entry replaces an earlier one, but two different names never share a file.
    let name = text;
    let path = tree.pathOf(name);
    if (isExact && files.get(path)?.isExact) {
      files.delete(path);
      await unlink(path);
    } else if (files.has(path)) {
      name += `~${files.size}`;
      path = tree.pathOf(name);
    }
    if (!isExact || name !== text) changes?.note("encodedName", name);

    if (type === "file" || type === "contiguous-file") {
      charge?.(Math.max(size, ENTRY_COST_BYTES));
      await tree.addFile(
        name,
        (to, wanted) => writeNewFile(to, entry as Chunks, wanted),
        attributes,
      );
      files.set(path, { size, isExact: isExact && name === text });
      continue;
    }
    // Content that is skipped still takes time to unpack.
    if (type !== "directory") charge?.(size);
    entry.resume();
    // GNU tar's incremental archives have a type of their own for directories.
    if (type === "directory" || name.endsWith("/")) await tree.addDirectory(name, attributes);
    else if (type === "symlink") await tree.addLink(name, target, attributes);
    else if (type !== "link") changes?.note("specialFile", name);
    else {
      const original = files.get(tree.pathOf(target));
      const originalTarget = tree.targetOf(target);
      if (original) {
        // The link becomes a full copy where the file system has no hard links.
        charge?.(Math.max(original.size, ENTRY_COST_BYTES));
        await tree.addFile(name, (to) => linkOrCopy(tree.pathOf(target), to));
        files.set(path, { size: original.size, isExact });
      } else if (originalTarget) await tree.addLink(name, originalTarget);
      else changes?.note("brokenHardLink", name);
    }
  }
  await tree.finish();
}

/** tar-stream has already decoded a pax header's names, and replaced the bytes that are not UTF-8. */
function nameIn(entry: TarEntry, field: "path" | "linkpath"): { text: string; isExact: boolean } {
  const fromPax = paxOf(entry)[field];
  if (fromPax) return { text: fromPax, isExact: !fromPax.includes("\uFFFD") };
  const { name, linkname } = entry.header;
  const bytes = Buffer.from((field === "path" ? name : linkname) ?? "", "latin1");
  return { text: pathAsText(bytes), isExact: isUtf8(bytes) };
}

function paxOf({ header }: TarEntry): Record<string, string | undefined> {
  return (header.pax as Record<string, string> | null) ?? {};
}

/** A sparse entry's content is not the file's content, so unpacking it would give a wrong file. */
function refuseSparse(entry: TarEntry, name: string): void {
  const pax = paxOf(entry);
  const isUnknown = !entry.header.type && !name.endsWith("/");
  if (!isUnknown && !Object.keys(pax).some((key) => key.startsWith("GNU.sparse."))) return;
  throw invalid(
    `The archive holds ${quote(pax["GNU.sparse.name"] ?? name)} as a sparse file, or in another form that can't be read`,
    "Pack it with plain `tar -czf`, without --sparse or --label. With bsdtar, as on macOS, add --no-read-sparse.",
  );
}
