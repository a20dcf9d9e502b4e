const COMPRESSED = /\.(gz|xz|bz2|zst|lz4|zip|Z)$/;
const DATE = String.raw`[._-]\d{4}-?\d\d-?\d\d[\d._:T-]*?Z?`;
/**
 * `app.log.1`, `app.log-20270104` and `app.log.old`. logrotate moves a log to `app.log-2027010412.backup`
 * if its writer has created it again before logrotate could.
 */
const SUFFIX = new RegExp(String.raw`(?<=[^/])(${DATE}(\.backup)?|\.\d+|\.old)$`);
/** `app.1.log` and `app-2027-01-04.log`. A name like `worker-2.log` is more likely another log. */
const INFIX = new RegExp(String.raw`(?<=[^/])(${DATE}|\.\d+)(?=\.[a-z]+$)`, "i");

export function isGzip(path: string): boolean {
  return path.endsWith(".gz");
}

export function isOtherwiseCompressed(path: string): boolean {
  return COMPRESSED.test(path) && !isGzip(path);
}

/** The paths that a log may have had before it was rotated to this one, the earliest first. */
export function earlierPathsOf(path: string): string[] {
  const plain = path.replace(COMPRESSED, "");
  const paths = new Set([plain.replace(SUFFIX, ""), plain.replace(INFIX, "")]);
  paths.delete(plain);
  return plain === path ? [...paths] : [...paths, plain];
}

interface Dated {
  path: string;
  mtimeMs: number;
}

/** With equal times, a higher number is older, and a file comes before its compressed copy. */
export function oldestFirst(a: Dated, b: Dated): number {
  if (a.mtimeMs !== b.mtimeMs) return a.mtimeMs - b.mtimeMs;
  const numberOf = ({ path }: Dated): number =>
    Number(/\.(\d{1,4})(\.[a-z]+)*$/.exec(path)?.[1] ?? -1);
  return numberOf(b) - numberOf(a) || (a.path < b.path ? -1 : 1);
}
