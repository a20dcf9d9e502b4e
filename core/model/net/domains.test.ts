import { expect, test } from "vitest";
import { canonicalHost, checkDomainRule, permits } from "./domains.ts";

const allows = (rule, host, port = 443) =>
  permits([checkDomainRule(rule)], { host: canonicalHost(host), port });

test.for([
  [
    "a.com",
    {
      "a.com": true,
      "A.COM.": true,
      "x.a.com": false,
      "evila.com": false,
      "a.com.evil.org": false,
    },
  ],
  [".a.com", { "a.com": true, "x.y.a.com": true, "evila.com": false, "a.comx": false }],
  ["*.A.com.", { "a.com": false, "x.a.com": true, "xa.com": false }],
  ["blåbær.no", { "xn--blbr-roah.no": true, "BLÅBÆR。no": true, "blabaer.no": false }],
  ["apple.com", { "\u0430pple.com": false }],
  [
    "10.0.0.1",
    {
      "0xa.1": true,
      167772161: true,
      "012.0.0.1": true,
      "[::ffff:a00:1]": true,
      "10.0.0.10": false,
    },
  ],
  ["fd00::1", { "[FD00:0::0001]": true, "[fd00::2]": false }],
])("the rule %s", ([rule, verdicts]) => {
  expect(
    Object.fromEntries(Object.keys(verdicts).map((host) => [host, allows(rule, host)])),
  ).toEqual(verdicts);
});

test("a rule means ports 80 and 443, or else the one that it names", () => {
  expect([80, 443, 8080].map((port) => allows("a.com", "a.com", port))).toEqual([
    true,
    true,
    false,
  ]);
  expect([80, 443, 8080].map((port) => allows("[fd00::1]:8080", "fd00::1", port))).toEqual([
    false,
    false,
    true,
  ]);
});

test.for([
  "",
  "*",
  ".",
  "*a.com",
  "a.*.com",
  "https://a.com",
  "a.com/path",
  "me@a.com",
  "a.com:0",
  "a.com:70000",
  "a..com",
  ".10.0.0.1",
  ".1",
  "10.0.0.0/8",
  "a b",
])("%j is no rule", (rule) =>
  expect(() => checkDomainRule(rule)).toThrow("is not a host or a pattern"),
);

test.for([
  "a.com@evil.org",
  "evil.org#a.com",
  "evil.org\\.a.com",
  "a.com:80",
  "a.com..",
  "a.com\t",
])("%j is no host", (host) => {
  expect(canonicalHost(host)).toBeUndefined();
});
