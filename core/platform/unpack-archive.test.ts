import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { available, outputOf, scratch } from "../../test/support/environment.ts";
import { effort } from "../../test/support/properties.ts";
import {
  describeTree,
  LATIN_1_NAME,
  MAKE_TREE,
  TREE,
  timesIn,
  treeFrom,
} from "../../test/support/trees.ts";
import { TreeChanges } from "../base/tree-changes.ts";
import { packArchive } from "./archive.ts";
import { contains } from "./files.ts";
import { treeEntries } from "./tree-entries.ts";
import { unpackArchive } from "./unpack-archive.ts";

beforeAll(() => {
  const before = process.umask(0o022);
  return () => process.umask(before);
});

const tarOf = (cwd, ...args) => execFileSync("tar", ["-czf", "-", ...args], { cwd });

async function unpack(archive, options) {
  const [directory, changes] = [scratch(), new TreeChanges()];
  await unpackArchive([archive], directory, { changes, ...options });
  return { directory, tree: describeTree(directory), said: changes.describe("it") };
}

async function copy(directory) {
  const changes = new TreeChanges();
  const entries = treeEntries(directory, "", { changes, seenAs: "/out" });
  const { tree, directory: made } = await unpack(await buffer(packArchive(entries)));
  return { directory: made, tree, said: changes.describe("it") };
}

test("a tree keeps its modes, times and links, and the system's tar agrees", async () => {
  const original = treeFrom(MAKE_TREE);
  const { directory, tree, said } = await copy(original);
  expect([tree, said, timesIn(directory)]).toEqual([TREE, undefined, timesIn(original)]);

  const [cwd, input] = [scratch(), await buffer(packArchive(treeEntries(original, "")))];
  execFileSync("tar", ["-xzf", "-"], { cwd, input });
  expect([describeTree(cwd), timesIn(cwd)]).toEqual([TREE, timesIn(original)]);
});

test("what a copy must not have is named, and an absolute link into the tree becomes relative", async () => {
  const { tree, said } = await copy(
    treeFrom(`mkdir d; printf x > f; chmod 4755 f; mkfifo pipe; ln -s /out/f d/absolute; ln -s d/../f inner
      ln -s /etc/passwd a; ln -s ../x b; ln -s d/../.. c; ln -s /outer e`),
  );
  expect(tree).toEqual({
    d: "755 directory",
    "d/absolute": "-> ../f",
    f: "755 x",
    inner: "-> d/../f",
  });
  expect(said).toBe(
    'In it, links that may lead outside their tree were left out: "a", "b", "c" and 1 more. In it, the setuid and setgid bits were removed: "f". In it, pipes, sockets and devices were left out: "pipe".',
  );
});

test("a link is never changed to mean another file", async () => {
  const original = treeFrom("mkdir -p usr/lib; ln -s usr/lib lib; ln -s lib/../tool t");
  for (const { tree, said } of [await copy(original), await unpack(tarOf(original, "."))]) {
    expect([tree.lib, tree.t]).toEqual(["-> usr/lib", undefined]);
    expect(said).toMatch(/left out: "(\.\/)?t"/);
  }
});

test("a file that tar was given twice is there once", async () => {
  const archive = tarOf(treeFrom("mkdir d; printf x > d/f"), "d", "d/f");
  expect(await unpack(archive)).toMatchObject({ tree: { "d/f": "644 x" }, said: undefined });
});

test("a private file stays private, unless the tree is for a task", async () => {
  const script = "umask 077; mkdir d; printf k > d/key; printf p > d/run; chmod 500 d/run d";
  const archive = tarOf(treeFrom(script), "d");
  expect((await unpack(archive)).tree).toEqual({
    d: "700 directory",
    "d/key": "600 k",
    "d/run": "500 p",
  });
  process.umask(0o077);
  const { tree } = await unpack(archive, { permissions: "public" }).finally(() =>
    process.umask(0o022),
  );
  expect(tree).toEqual({ d: "755 directory", "d/key": "644 k", "d/run": "555 p" });
});

test("no entry is written through a link, and no link leads outside", async () => {
  const path = fc
    .array(fc.constantFrom("a", "b", ".", ".."), { minLength: 1, maxLength: 3 })
    .map((names) => names.join("/"));
  const name = fc.constantFrom("a", "b", "a/a", "a/b", "b/a", "a/b/a");
  const content = { size: 1, read: () => [Buffer.from("x")] };
  const entry = fc.oneof(
    fc.record({ name, linkTarget: path }),
    name.map((each) => ({ name: each, content })),
  );
  const property = fc.asyncProperty(fc.array(entry, { maxLength: 5 }), async (entries) => {
    const outer = realpathSync(scratch());
    const root = join(outer, "root");
    const error = await unpackArchive(packArchive(entries), root).catch((thrown) => thrown);
    expect([error?.name ?? "DunlinError", readdirSync(outer)]).toEqual(["DunlinError", ["root"]]);
    for (const each of Object.keys(describeTree(root)).map((made) => join(root, made)))
      if (existsSync(each)) expect(contains(root, realpathSync.native(each))).toBe(true);
  });
  await fc.assert(property, effort(2));
});

describe.skipIf(
  !available(
    "GNU tar on Linux",
    process.platform === "linux" && outputOf("tar", "--version")?.includes("GNU"),
  ),
)("GNU tar's", () => {
  test.for([["--format=gnu"], ["--format=pax"], ["--incremental"]])(
    "%s archive unpacks whole",
    async ([flag]) => {
      const original = treeFrom(MAKE_TREE);
      const { directory, tree, said } = await unpack(tarOf(original, flag, "."));
      expect([tree, said, timesIn(directory)]).toEqual([TREE, undefined, timesIn(original)]);
      expect(statSync(join(directory, "data/twin.csv")).nlink).toBe(2);
    },
  );

  test("oldest format unpacks", async () => {
    const { tree } = await unpack(tarOf(treeFrom("umask 022; printf x > f"), "--format=v7", "f"));
    expect(tree).toEqual({ f: "644 x" });
  });

  test("appended entry replaces the earlier one, and leaves that one's other name alone", async () => {
    const cwd = treeFrom(`umask 022; printf old > f; chmod 444 f; ln f g; tar -cf x.tar f g
        rm -f f; printf new > f; tar -rf x.tar f`);
    const { tree } = await unpack(execFileSync("gzip", ["-c", "x.tar"], { cwd }));
    expect(tree).toEqual({ f: "644 new", g: "444 old" });
  });

  test.for(["gnu", "pax"])("sparse file in the %s format is refused by name", async (format) => {
    const archive = tarOf(
      treeFrom("truncate -s 9M disk.img; echo x >> disk.img"),
      "-S",
      `--format=${format}`,
      "disk.img",
    );
    await expect(unpack(archive)).rejects.toThrow('The archive holds "disk.img" as a sparse file');
  });

  test("special entries are named", async () => {
    const { tree, said } = await unpack(
      tarOf(treeFrom("mkfifo pipe; ln -s /etc etc"), "pipe", "etc"),
    );
    expect(tree).toEqual({});
    expect(said).toMatch(/devices were left out: "pipe".* outside their tree were left out: "etc"/);
  });

  test("names that are not UTF-8 are percent-encoded, as are a directory's, and no file replaces another", async () => {
    const long = `"$(printf '\\351%.0s' $(seq 200))"`;
    const original = treeFrom(
      `umask 022; mkdir ${LATIN_1_NAME}; printf 1 > ${LATIN_1_NAME}/é; ln -s ${LATIN_1_NAME}/é link; printf 2 > ${long}.txt`,
    );
    for (const { tree, said } of [await unpack(tarOf(original, ".")), await copy(original)]) {
      expect(tree).toMatchObject({ "caf%E9/é": "644 1", link: "-> caf%E9/é" });
      expect(Object.keys(tree)[0]).toMatch(/^(%E9)+.*\.txt$/);
      expect(said).toContain("names that are not UTF-8 were changed");
    }

    const clashing = treeFrom(`umask 022; printf 1 > ${LATIN_1_NAME}; printf 2 > caf%E9`);
    expect((await copy(clashing)).tree).toEqual({ "caf%E9~": "644 1", "caf%E9": "644 2" });
    const similar = treeFrom(
      `umask 022; printf 1 > ${LATIN_1_NAME}; printf 2 > "$(printf 'caf\\350')"`,
    );
    for (const archive of [tarOf(clashing, "."), tarOf(similar, "--format=pax", ".")])
      expect(Object.values((await unpack(archive)).tree).sort()).toEqual(["644 1", "644 2"]);
  });
});
