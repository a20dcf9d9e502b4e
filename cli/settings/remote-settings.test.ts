import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withoutPasswords } from "../../core/platform/logger.ts";
import { scratch } from "../../test/support/environment.ts";
import { checkSettingRule, whyNotSet } from "./remote-settings.ts";

test.for([
  ["cpu=0.5..2", ["500m", "2"], ["499m", "2.1", "many"]],
  ["memory=..1GiB", ["512MiB"], ["1025MiB"]],
  ["stall-timeout=10s..", ["1h"], ["9s", "2h"]],
  ["allow-network=http", ["http"], ["all"]],
  [
    "allow-path=/srv/*",
    ["/srv/a", "/srv/a/b"],
    ["/srv/a:rw", "/srv/../etc", "/srv/a/..", "/srvx", "/etc"],
  ],
  ["allow-path=/srv/*:rw", ["/srv/a:rw"], ["/srv/..:rw"]],
  ["allow-address=192.168.1.*", ["192.168.1.7"], ["192.168.1.0/0"]],
  [
    "s3-endpoint=https://*.example.com",
    ["https://s3.example.com"],
    ["https://evil.org/.example.com"],
  ],
  [
    "probe-http=https://example.com/*",
    ["https://example.com/a/b"],
    ["https://example.com.evil.org/"],
  ],
  ["label=ring=*", ["ring=2"], ["site=oslo"]],
  [
    "proxy=http://*.example.com:*",
    ["http://a.example.com:3128"],
    ["http://a.example.com:x@evil.org", "http://evil.org/.example.com:1"],
  ],
  [
    "orchestrator=https://*.example.com",
    ["https://hub.example.com"],
    ["https://evil.org#.example.com", "https://evil.org/.example.com"],
  ],
])("%s allows %j, and not %j", ([rule, admitted, refused]) => {
  const name = checkSettingRule(rule).split("=")[0];
  expect(
    [...admitted, ...refused].filter((value) => whyNotSet([rule], { [name]: [value] })),
  ).toEqual(refused);
  expect(whyNotSet([rule], { [name]: [] })).toBeUndefined();
});

test("a link does not lead a path out of its pattern", () => {
  const directory = scratch();
  symlinkSync("/etc", join(directory, "out"));
  for (const path of ["out", "out/*", "out/not-there-yet"])
    expect(
      whyNotSet([`allow-path=${directory}/*`], { "allow-path": [`${directory}/${path}`] }),
    ).toContain("allows allow-path to be only");
});

test.for([
  "data-dir",
  "allow-setting",
  "allow-upgrade",
  "join",
  "name",
  "cpu=",
  "cpu=4..2",
  "pool=1..2",
])("the rule %s is refused", (rule) => {
  expect(() => checkSettingRule(rule)).toThrow();
});

test("settings are shown without their passwords", () => {
  expect(
    withoutPasswords({
      proxy: ["me:p@ss@proxy:1", "http://me:x@proxy"],
      label: ["owner=me@example.com"],
    }),
  ).toEqual({
    proxy: ["***@proxy:1", "http://***@proxy"],
    label: ["owner=me@example.com"],
  });
});
