export interface NodePath {
  node: string;
  path: string;
}

/** Reads `NODE:/path`. As for scp, a local name with a colon needs a slash before that, like `./a:b`. */
export function parseNodePath(text: string): NodePath | undefined {
  const [, node, path = ""] = /^([^/\\:]+):(.*)$/s.exec(text) ?? [];
  const isDrive = process.platform === "win32" && node?.length === 1;
  return node === undefined || isDrive ? undefined : { node, path };
}
