import { expect, test } from "vitest";
import { checkFilePattern, FilePattern } from "./file-pattern.ts";

test.for([
  ["/l/app.log", "/l", ["app.log"], ["appxlog", "app.log.1"]],
  ["/l/*.log", "/l", ["a.log", "a.log.log", "a\n.log"], [".a.log", "a/b.log", "a.log.1"]],
  ["/l/*/a-?.[0-9]", "/l", ["x/a-😀.1"], ["a-b.1", "x/a-b.c"]],
  ["/l/m/**/*.{jpg,png}", "/l/m", ["a.jpg", "x/y/a.png"], [".x/a.jpg", "a.gif"]],
  ["/l/**", "/l", ["a", "a/b"], [".a"]],
  ["/l/*-*1[!a](+)[[]", "/l", ["a-b-1b(+)["], ["a-1a(+)["]],
  [`/l/${"*a".repeat(40)}b`, "/l", [`${"a".repeat(200)}b`], ["a".repeat(200)]],
])("%s", ([typed, root, matches, others]) => {
  const pattern = new FilePattern(typed);
  expect(pattern.root).toBe(root);
  const all = [...matches, ...others];
  expect(all.filter((name) => pattern.matches(`${root}/${name}`))).toEqual(matches);
});

test.for([
  ["app.log", "absolute"],
  ["/var/log/", "must name files"],
  ["/var/log/*/../x", ". or .."],
  ["/var/[a", "not closed"],
  ["/var/[z-a]", "range"],
  [`/${"{a,b}".repeat(7)}`, "alternatives"],
])("%s is refused", ([typed, message]) => {
  expect(() => checkFilePattern(typed)).toThrow(message);
});
