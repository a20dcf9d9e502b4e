import type { Stats } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import type { FileListing, NodeFile } from "../../core/api/replies/index.ts";
import { formatMode } from "../../core/base/file-mode.ts";
import { splitGrant } from "../../core/model/net/grant.ts";
import { FILES_PER_PAGE } from "../../core/model/tunnel.ts";
import { HostDirectory } from "../../core/platform/host-files.ts";
import type { PathPolicy } from "../sources/path-policy.ts";

type Page = Omit<FileListing, "IsWritable">;

/** Lists the allowed paths that exist, each named by its whole path. */
export async function listAllowed(policy: PathPolicy): Promise<Page> {
  const Items: NodeFile[] = [];
  for (const { subject: path } of policy.describe().map(splitGrant)) {
    const found = await lstat(path).catch(() => undefined);
    if (found) Items.push(viewOf(path, path, found));
  }
  return { IsDirectory: true, Items, NextToken: "" };
}

/** Lists a page of a directory by name, or a file by itself. */
export async function listPath(path: string, realPath: string, after = ""): Promise<Page> {
  const own = await lstat(realPath);
  if (!own.isDirectory())
    return { IsDirectory: false, Items: [viewOf(basename(path), path, own)], NextToken: "" };
  const directory = HostDirectory.openReal(realPath);
  try {
    const rest = (await readdir(directory.at("."))).filter((name) => name > after).sort();
    const names = rest.slice(0, FILES_PER_PAGE);
    const Items: NodeFile[] = [];
    for (const name of names) {
      // A name that is not UTF-8 can be shown, but not opened.
      const found = await lstat(directory.at(name)).catch(() => undefined);
      if (found || name.includes("\ufffd")) Items.push(viewOf(name, join(path, name), found));
    }
    const NextToken = rest.length > names.length ? (names.at(-1) ?? "") : "";
    return { IsDirectory: true, Items, NextToken };
  } finally {
    directory.close();
  }
}

function viewOf(Name: string, Path: string, found: Stats | undefined): NodeFile {
  const kinds = {
    file: found?.isFile(),
    directory: found?.isDirectory(),
    link: found?.isSymbolicLink(),
  };
  return {
    Name,
    Path,
    Type: (["file", "directory", "link"] as const).find((kind) => kinds[kind]) ?? "other",
    Size: found?.isFile() ? found.size : 0,
    Mode: formatMode((found?.mode ?? 0) & 0o777),
    ModifiedAt: found?.mtime.toJSON() ?? undefined,
  };
}
