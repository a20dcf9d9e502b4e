import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./environment.ts";

/** Makes, in the current directory, a tree that every copy must keep as it is. */
export const MAKE_TREE = `umask 022
  mkdir -p bin data/empty "${"ø".repeat(100)}"
  printf '#!/bin/sh\\necho ran\\n' > bin/run.sh; chmod 755 bin/run.sh
  printf 1 > data/a.csv; printf 2 > "${"ø".repeat(100)}/-x y"; : > nothing
  printf k > key; chmod 600 key
  ln data/a.csv data/twin.csv
  ln -s data/a.csv latest; ln -s ../data bin/data; ln -s gone data/dangling
  touch -t 202001020304.05 data/a.csv data`;

export const TREE = {
  bin: "755 directory",
  "bin/data": "-> ../data",
  "bin/run.sh": "755 #!/bin/sh\necho ran\n",
  data: "755 directory",
  "data/a.csv": "644 1",
  "data/dangling": "-> gone",
  "data/empty": "755 directory",
  "data/twin.csv": "644 1",
  key: "600 k",
  latest: "-> data/a.csv",
  nothing: "644 ",
  ["ø".repeat(100)]: "755 directory",
  [`${"ø".repeat(100)}/-x y`]: "644 2",
};

/** A name in Latin-1, for a shell. */
export const LATIN_1_NAME = `"$(printf 'caf\\351')"`;

/** A new directory, in which a shell has run the script. */
export function treeFrom(script) {
  const cwd = scratch();
  execFileSync("sh", ["-ec", script], { cwd });
  return cwd;
}

/** Each name's mode and content, or its target. No link is followed. */
export function describeTree(directory, prefix = "") {
  const entries = readdirSync(directory).flatMap((child) => {
    const [path, name] = [join(directory, child), prefix + child];
    const stats = lstatSync(path);
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) return [[name, `-> ${readlinkSync(path)}`]];
    if (!stats.isDirectory()) return [[name, `${mode} ${readFileSync(path, "utf8")}`]];
    return [[name, `${mode} directory`], ...Object.entries(describeTree(path, `${name}/`))];
  });
  return Object.fromEntries(entries);
}

export const timesIn = (directory) =>
  ["data", "data/a.csv"].map((name) => lstatSync(join(directory, name)).mtimeMs);

/** Put before a command, to run it with that umask. */
export const withUmask = (mask) => ["sh", "-c", `umask ${mask}; exec "$@"`, "sh"];
