import path, { join } from "node:path";
import { showAll } from "./lib/show.mjs";

for (const each of ["", ".", "/", "a/b.tar.gz", "/a//b/../.c/", "../x", "a."]) {
  console.log(path.parse(each), path.normalize(each), path.isAbsolute(each));
  console.log([
    path.basename(each),
    path.basename(each, ".gz"),
    path.dirname(each),
    path.extname(each),
  ]);
}
await showAll(
  () => [join(), join("a", "", "../..", "b/"), path.resolve("/a", "b", "/c", ".."), path.sep],
  () => [path.relative("/a/b", "/a/c/d"), path.relative("work", "work/a"), path.posix.delimiter],
  () => path.format({ dir: "/a", name: "b", ext: ".c" }),
  () => ["a/b.c"].map(path.extname),
  () => join("a", undefined),
  // @ts-expect-error
  () => path.dirname(new URL("file:///a")),
);
